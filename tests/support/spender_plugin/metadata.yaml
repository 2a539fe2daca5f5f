name: rig_spender
desc: Spends in every way that plugins do
version: 1.0.0
author: rig
