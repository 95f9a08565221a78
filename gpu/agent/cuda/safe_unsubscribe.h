#pragma once

#include "gpu/agent/cuda/cupti_library.h"

namespace stackpoll::agent {

// cuptiUnsubscribe frees the subscriber and its tables, which every driver call reads with no lock:
// a thread that is preempted there then jumps through freed memory. The next cuptiSubscribe also
// shows the old table for a moment. So this keeps what that call frees, 11 KB, until it is next
// called. Only for the agent's thread.
void UnsubscribeSafely(const Cupti& cupti, CUpti_SubscriberHandle subscriber);

}  // namespace stackpoll::agent
