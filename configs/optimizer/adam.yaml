_target_: torch.optim.Adam
lr: 0.05
betas: [0.9, 0.99]
weight_decay: 0.0
