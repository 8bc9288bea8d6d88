! True cause: the second OpenMP thread spins through the serial chemistry between tiny parallel loops.
program kinetics
  implicit none
  real(8) :: c(2000), y
  integer :: i, step
  integer(8) :: t0, t, rate
  c = 1; y = 0.3d0
  call system_clock(t0, rate)
  do step = 1, 100000000
    do i = 1, 60000
      y = y + 1d-3 * (exp(-y) - 0.4d0 * y)
    end do
    !$omp parallel do
    do i = 1, size(c)
      c(i) = 0.99d0 * c(i) + 0.01d0 * y
    end do
    call system_clock(t)
    if (t - t0 > 10 * rate) exit
  end do
  print *, step, sum(c)
end program
