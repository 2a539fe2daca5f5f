name: rig_prompter
desc: Adds to prompts in every way that plugins do.
version: 1.0.0
author: rig
