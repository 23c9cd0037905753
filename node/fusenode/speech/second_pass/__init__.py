"""A second pass, in which OpenAI's Whisper helps to decide what each utterance was.

The HMM search gives partial results while somebody speaks. When the nearest voice pauses, Whisper
and the HMMs both score the best few sentences, and compare them with anything else that might
have been said.

    decoder        runs both passes on a stream, and publishes the results
    quiet_gate     leaves long stretches of steady sound out
    endpointing    finds where the nearest voice begins and ends
    history        keeps the recent sound and scores
    judging        scores one utterance, using the modules below
    transcription  searches Whisper's output, with `spelling`
    alignment      scores and times a given sentence with the HMMs
    rivals         compares the best sentence with near misses
    confidence     turns the scores into a probability
    spotting       finds the phrases that are always heard
"""
