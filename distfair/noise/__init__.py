"""Kinds of noise, one to a module.

`epsilon(uniforms)` turns uniform draws into the noise, and may overwrite them. With `LATENT = True` a round decodes
`z = mu + scale · epsilon · sigma`; otherwise its scores are `score + scale · epsilon`.
"""
