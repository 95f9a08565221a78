# Which tests may run beside which. Each list holds GoogleTest filters. A test that is in neither
# measures no share, and runs beside several others.

# These need every core to be idle, or bind programs to cores.
set(alone_tests
  */Unbiased.* */Probes.* Naps.* IdleCore.* RankCores.* BusyRank.* Parallel.*
  */Sampling.Recovers*/unprivileged */Sampling.Sees*/unprivileged */Sampling.Splits*/unprivileged
  */Sampling.Groups*/unprivileged */Sampling.FallsBack*/unprivileged
  */StoppedCalls.GetTheirShare*/unprivileged Python.GivesKnownSharesOnEachEngine
  Python.WorkersOfAPool* */Processes.ThatAreNamedTogether*)

# These hold the shares of one busy thread to the truth, so they need a core each.
set(one_core_tests
  */Sampling.Recovers* */Sampling.Sees* */Sampling.Splits* */Sampling.Groups* */Sampling.FallsBack*
  */Harmless.WorkThat* */Harmless.AnOldTransfer* */Harmless.Timeouts* */StoppedCalls.GetTheirShare*
  */Processes.OfAWrapperScript* */EachPython.GivesKnownShares* */EachPython.ShowsWho*
  Python.AgreesWithPySpy* */States.* Polling.* Agent.*OutOfTheShares AgentAnswers.TwoLines*
  AgentAnswers.PythonLines* AgentAnswers.Nvtx* Command.ABarePid* Command.Duration* Command.Delay*
  FilesOfTheTarget.TwoLibraries*)

# Gives the tests that match `filter` one label. scripts/test runs the labels in turn.
function(discover_tests program label filter)
  gtest_discover_tests(${program} DISCOVERY_MODE PRE_TEST NO_PRETTY_VALUES TEST_FILTER "${filter}"
    PROPERTIES LABELS ${label} RUN_SERIAL $<STREQUAL:${label},alone>)
endfunction()

function(discover_e2e_tests program)
  list(JOIN alone_tests ":" alone)
  list(JOIN one_core_tests ":" one_core)
  discover_tests(${program} shared "-${alone}:${one_core}")
  discover_tests(${program} one-core "${one_core}-${alone}")
  discover_tests(${program} alone "${alone}")
endfunction()
