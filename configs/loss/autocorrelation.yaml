_target_: rnnfsm.AutocorrelationLoss
first_lag: 0
