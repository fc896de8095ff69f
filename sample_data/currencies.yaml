strategy:
  name: Trend sweep of currencies against the euro
  indicators:
    - { id: fast, kind: EMA, period: { sweep: [3, 8, 20, 40] } }
    - { id: slow, kind: EMA, period: { sweep: { from: 50, to: 250, step: 50 } } }
  rules:
    entry: { type: above, left: fast, right: slow }
    exit: { type: below, left: fast, right: slow }
  side: long_short
  cost_bps: 1
data:
  market_parameter: currency
