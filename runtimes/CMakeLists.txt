add_layer(USES unwind profile)
target_compile_definitions(stackpoll_runtimes PUBLIC STACKPOLL_AGENT_FILE="libstackpoll-agent.so")
