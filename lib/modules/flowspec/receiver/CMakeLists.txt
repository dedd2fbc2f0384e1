# The process `weir flowspec`. It reaches the daemon only through the control socket.
weir_library(flowspec_receiver PUBLIC weir_flowspec weir_client PRIVATE weir_netdev)
