# Which tests may run beside which. Each list holds GoogleTest filters, and the first list that
# matches a test decides. One that is in none measures no share, and runs beside several others.

# These bind a target and the profiler to one core, which CTest picks.
set(bound_tests */Unbiased.WithNoIdleCore* */Unbiased.*InBatches*)

# These need every core to be idle, or choose cores for themselves.
set(alone_tests
  */Unbiased.With* */Unbiased.*Pool* */Unbiased.*LockStep*
  */Unbiased.Intervals*/unprivileged */Probes.* IdleCore.*
  RankCores.* */Totals.* */Crowds.* */QuickPython.* */SleepingPython.* Parallel.* */Lifetimes.ThreadsThatYield* */Processes.ThatAreNamedTogether*
  */StoppedCalls.GetTheirShare*/unprivileged Python.GivesKnownSharesOnEachEngine
  Python.WorkersOfAPool* */EachPython.ShowsWho* */EachPython.GivesKnownSharesOfLayers* */Sampling.Sees*
  */Daemons.OneThatTheCommandLine* */Daemons.OneThatWasNeverSampled*
  */Lifetimes.SamplingEnds* StuckRanks.* DumpCommand.TellsStill*
  */KernelAndMemory.* */FastApi.*)

# These need a core each. They check the shares of one busy thread, or race against the clock. Those
# in the last line have so many busy threads that they would starve the tests beside them.
set(one_core_tests
  */Unbiased.* */Attribution.* */Harmless.WorkThat* */Harmless.AnOldTransfer* */Harmless.Timeouts*
  */StoppedCalls.GetTheirShare* */Processes.OfAWrapperScript* */EachPython.GivesKnownShares*
  Python.AgreesWithPySpy* Python.Charges* Python.IsFoundIn* */States.*
  Polling.* Agent.*OutOfTheShares AgentAnswers.TwoLines* AgentAnswers.PythonLines* AgentAnswers.Nvtx*
  Agent.StepsDownToTheDevice* FromOutside.Counters* FromOutside.Auto* FromOutside.WithoutCounters*
  Command.ABarePid* Command.Duration* Command.Delay* Reading.PrecisionEnds*
  FilesOfTheTarget.TwoLibraries* BareCode.*
  Python.NeverTakesNewCode* */Lifetimes.AnyThreadMayExec* Loader.TheProfilerCanBeKilled*
  Agent.ReopensTheGate* Agent.LetsNoGraph* */Sampling.FollowsThreads* */Processes.ThatHaveDied*
  */Stopped.* */Quota.* */Planted.* */RunningPython.* */PlainPython.*
  */HarmlessEnd.*
  EventLoops.* */LoopStalls.* Namesakes.* TimedDiff.*)

# Simulations that take too long for scripts/test-quick.
set(long_unit_tests Diffs.OfOneSteadyWorkload* Merging.IntervalsCover* Leaders.ThatAreEqual*)

# Gives the tests that match `filter` a label and any further properties. scripts/test runs the
# labels in turn.
function(discover_tests program filter label)
  string(REPLACE ";" ":" filter "${filter}")
  if(STACKPOLL_SANITIZE AND label MATCHES "one-core|alone")
    list(APPEND ARGN ENVIRONMENT "STACKPOLL_SKIP=a sanitizer makes stackpoll too slow for this test")
  endif()
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "${filter}"
    PROPERTIES LABELS ${label} ${ARGN})
endfunction()

function(discover_unit_tests program)
  discover_tests(${program} "-${long_unit_tests}" unit)
  discover_tests(${program} "${long_unit_tests}" one-core)
endfunction()

function(discover_e2e_tests program)
  discover_tests(${program} "${bound_tests}" one-core PROCESSOR_AFFINITY ON)
  discover_tests(${program} "${alone_tests}-${bound_tests}" alone RUN_SERIAL ON)
  discover_tests(${program} "${one_core_tests}-${bound_tests};${alone_tests}" one-core)
  discover_tests(${program} "-${bound_tests};${alone_tests};${one_core_tests}" shared)
endfunction()
