version: v2
lint:
  use: [STANDARD, COMMENT_MESSAGE, COMMENT_RPC, COMMENT_SERVICE, COMMENT_ENUM]
  # The Open Inference Protocol's names are fixed by its specification.
  ignore: [inference]
  ignore_only:
    # PredictStream carries Predict's own messages, so that a caller builds them one way.
    RPC_REQUEST_RESPONSE_UNIQUE: [labwatt/v1/diagnostics.proto]
    RPC_REQUEST_STANDARD_NAME: [labwatt/v1/diagnostics.proto]
    RPC_RESPONSE_STANDARD_NAME: [labwatt/v1/diagnostics.proto]
