"""OpenAI's Whisper, as a model stores it for the second pass.

`network` runs the encoder and the decoder, `tokens` converts between text and tokens, and
`rescorer` holds them together with what they must know of the grammar.
"""
