from fusenode.core.recognizers import RecognizerKind


class ActivityKind(RecognizerKind):
    worker = "fusenode.recognizers.activity.worker:ActivityWorker"
    reads = ("camera", "microphone")
