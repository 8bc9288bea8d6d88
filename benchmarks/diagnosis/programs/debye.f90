! Healthy: rows of very different cost, balanced by a dynamic schedule.
program debye
  use omp_lib
  implicit none
  integer, parameter :: n = 4000
  real(8) :: x(3, n), s, q, r, t0
  integer :: i, j
  call random_number(x); q = 0; t0 = omp_get_wtime()
  do while (omp_get_wtime() - t0 < 10)
    q = q + 0.1d0; s = 0
    !$omp parallel do schedule(dynamic, 8) private(j, r) reduction(+:s)
    do i = 1, n
      do j = i + 1, n
        r = q * norm2(x(:, i) - x(:, j))
        s = s + sin(r) / r
      end do
    end do
  end do
  print *, q, s
end program
