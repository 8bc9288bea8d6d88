! True cause: built without the OpenMP flag, so the directive below is only a comment.
program darcy
  implicit none
  integer, parameter :: n = 600
  real(8), allocatable :: h(:, :), g(:, :)
  real :: t
  integer :: i, j
  allocate(h(n, n), g(n, n))
  call random_number(h); g = h; t = 0
  do while (t < 10)
    !$omp parallel do private(i)
    do j = 2, n - 1
      do i = 2, n - 1
        g(i, j) = (0.25d0 * (h(i-1, j) + h(i+1, j) + h(i, j-1) + h(i, j+1))) ** 0.999d0
      end do
    end do
    h = g
    call cpu_time(t)
  end do
  print *, sum(h)
end program
