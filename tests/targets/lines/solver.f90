! Stays on one line, in a module's subroutine.
module solver
  implicit none
  integer(8), volatile :: turns = 0
contains
  subroutine work()
    do while (turns >= 0); turns = turns + 1; end do ! The loop.
  end subroutine work
end module solver

program driver
  use solver, only: work
  implicit none
  print '(a)', 'ready'
  flush (6)
  call work() ! Calls Work.
end program driver
