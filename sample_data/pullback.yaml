strategy:
  name: RSI pullback
  indicators:
    - { id: rsi, kind: RSI, period: { sweep: [2, 4, 7] } }
    - { id: trend, kind: SMA, period: 200 }
  rules:
    entry:
      all:
        - { type: below, left: rsi, right: { sweep: [20, 30, 40] } }
        - { type: above, left: close, right: trend }
    exit:
      any:
        - { type: above, left: rsi, right: 70 }
        - { type: after_bars, bars: { sweep: [3, 5, 10] } }
  cost_bps: 1
