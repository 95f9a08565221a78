#include <gtest/gtest.h>

#include <vector>

#include "runtimes/thread_state.h"

namespace stackpoll::test {
namespace {

std::string_view StateOfStack(const std::vector<std::string_view>& innermost_first,
                              bool blocked = false) {
  const auto in_driver = [](std::string_view name) {
    return name.starts_with("cu") && !name.starts_with("cuda");
  };
  std::vector<StateClue> clues;
  clues.reserve(innermost_first.size());
  for (const std::string_view name : innermost_first)
    clues.push_back(ClueOf(name, in_driver(name) ? "/lib/libcuda.so.1" : "/home/me/app", false));
  return StateOf(clues, blocked);
}

std::string_view StateInMpi(std::string_view function, std::string_view module) {
  return StateOf(std::array{ClueOf(function, module, false)}, false);
}

TEST(MpiCalls, ThoseThatWaitAreKnownInEachBinding) {
  for (const char* name : {"MPI_Wait", "PMPI_Allreduce", "PMPI_Sendrecv", "mpi_barrier_",
                           "pmpi_recv_", "ompi_waitall_f", "mpi_bcast_f08_"}) {
    EXPECT_EQ(StateInMpi(name, "/opt/lib/libmpi_mpifh.so.40"), "mpi_wait") << name;
  }
  for (const char* name :
       {"PMPI_Isend", "PMPI_Send_init", "PMPI_Wtime", "PMPI_Finalized", "ompi_wait_sync"}) {
    EXPECT_EQ(StateInMpi(name, "/opt/lib/libmpi.so.40"), "cpu") << name;
  }
  EXPECT_EQ(StateInMpi("PMPI_Wait", "/home/me/static_solver"), "mpi_wait");
  EXPECT_EQ(StateInMpi("mpi_reduce_forces", "/home/me/mpi_solver"), "cpu");
}

TEST(CudaCalls, EachFormOfAWaitIsOne) {
  for (const char* name :
       {"cudaDeviceSynchronize", "cuCtxSynchronize_v2", "cudaStreamSynchronize_ptsz",
        "cudaEventSynchronize", "cudaMemcpy", "cudaMemcpy2D_ptds", "cuMemcpyDtoH_v2_ptds",
        "cudaMemcpyToSymbol", "cudaFree", "cuMemFree_v2"}) {
    EXPECT_EQ(StateOfStack({"", name, "main"}), "gpu_wait") << name;
    EXPECT_EQ(StateOfStack({"poll", "", name, "main"}, true), "gpu_wait") << name;
  }
}

TEST(CudaCalls, TheRestAreCalls) {
  for (const char* name : {"cudaLaunchKernel", "__cudaLaunchKernel_ptsz", "cuGraphLaunch",
                           "cudaMalloc", "cudaMemcpyAsync", "cuMemcpyHtoDAsync_v2_ptsz",
                           "cudaFreeAsync", "cudaStreamQuery", "cudaStreamWaitEvent"}) {
    EXPECT_EQ(StateOfStack({"ioctl", name, "main"}, true), "cuda_api") << name;
  }
  EXPECT_EQ(ClassifyCudaCall("cuTensorMapEncodeTiled", "/lib/libcuda.so.580.1", false),
            CudaCall::kOther);
}

TEST(CudaCalls, AWaitInsideAnotherCallCounts) {
  EXPECT_EQ(StateOfStack({"cuStreamSynchronize", "cudaMallocHost", "main"}), "gpu_wait");
  EXPECT_EQ(StateOfStack({"sched_yield", "", "cuLaunchKernel", "main"}), "gpu_wait");
  EXPECT_EQ(StateOfStack({"sched_yield", "main"}), "cpu");
}

TEST(CudaCalls, AUsersOwnNamesAreNotMistaken) {
  for (const char* name :
       {"cudaCheck", "cuSolve", "cuGraphColour", "cudaMemcpyHelper(int)", "cudaMemcpy_checked",
        "cube", "cuda", "cu", "mine::cudaDeviceSynchronize()"}) {
    EXPECT_EQ(ClassifyCudaCall(name, "/home/me/app", false), CudaCall::kNone) << name;
  }
  for (const char* name : {"cudaMemcpyChecked", "cudaLaunchAll", "cudaStreamPool"}) {
    EXPECT_EQ(ClassifyCudaCall(name, "/home/me/app", true), CudaCall::kNone) << name;
  }
  EXPECT_EQ(StateOfStack({"read", "main"}, true), "blocked");
}

}  // namespace
}  // namespace stackpoll::test
