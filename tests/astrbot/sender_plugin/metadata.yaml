name: rig_sender
desc: Sends in every way that a plugin can.
version: 1.0.0
author: rig
