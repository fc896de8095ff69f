strategy:
  name: Channel breakout
  indicators:
    - { id: high, kind: HIGHEST, period: { sweep: { from: 20, to: 120, step: 20 } } }
    - { id: low, kind: LOWEST, period: { sweep: [5, 10, 20, 40] } }
  rules:
    entry: { type: above, left: close, right: high }
    exit: { type: below, left: close, right: low }
  cost_bps: 1
  validation:
    require:
      pbo: { max: 0.3 }
      mean_sharpe: { min: 0.5 }
