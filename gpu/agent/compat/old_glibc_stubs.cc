// Stand-ins for libpthread and libdl as they were before glibc 2.34, to link the agent against and
// never to run. Linking against them makes it ask for these functions by their old versions, which
// every later glibc still has.
#define STACKPOLL_STUB(name)     \
  void Stub_##name() asm(#name); \
  void Stub_##name() {}

// NOLINTBEGIN(readability-identifier-naming)
#ifdef STACKPOLL_STUB_DL
STACKPOLL_STUB(dlerror)
STACKPOLL_STUB(dlopen)
STACKPOLL_STUB(dlsym)
#else
STACKPOLL_STUB(__pthread_key_create)
STACKPOLL_STUB(pthread_attr_getstack)
STACKPOLL_STUB(pthread_attr_setstacksize)
STACKPOLL_STUB(pthread_create)
STACKPOLL_STUB(pthread_detach)
STACKPOLL_STUB(pthread_getattr_np)
STACKPOLL_STUB(pthread_getspecific)
STACKPOLL_STUB(pthread_join)
STACKPOLL_STUB(pthread_key_create)
STACKPOLL_STUB(pthread_key_delete)
STACKPOLL_STUB(pthread_once)
STACKPOLL_STUB(pthread_setname_np)
STACKPOLL_STUB(pthread_setspecific)
STACKPOLL_STUB(pthread_sigmask)
#endif
// NOLINTEND(readability-identifier-naming)
