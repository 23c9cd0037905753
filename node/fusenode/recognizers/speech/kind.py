from fusenode.core.recognizers import RecognizerKind


class SpeechKind(RecognizerKind):
    worker = "fusenode.recognizers.speech.worker:SpeechWorker"
    options = "fusenode.recognizers.speech.options:SpeechOptions"
    reads = ("microphone", "camera")
