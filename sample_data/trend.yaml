strategy:
  name: EUR/USD trend sweep
  indicators:
    - { id: fast, kind: EMA, period: { sweep: [2, 3, 5, 8, 12, 16, 20, 25, 30, 40] } }
    - { id: slow, kind: EMA, period: { sweep: { from: 50, to: 270, step: 20 } } }
  rules:
    entry: { type: above, left: fast, right: slow }
    exit: { type: below, left: fast, right: slow }
  side: long_short
  cost_bps: 1
