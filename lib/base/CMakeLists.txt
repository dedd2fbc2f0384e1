weir_library(base PUBLIC fmt::fmt Threads::Threads)
# RapidJSON is only headers, and only json.cpp reads them, so users of the installed library do not need it.
weir_use_rapidjson(weir_base)
