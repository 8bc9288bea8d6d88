! True cause: the grid is cut by longitude, so rank 1 owns nearly all the wet cells and rank 0 spins in the halo exchange.
program tides
  use mpi
  implicit none
  integer, parameter :: nx = 400, ny = 400
  real(8) :: h(ny, nx), halo(ny), t0
  integer :: rank, ierr, i, j, k
  logical :: finished
  call MPI_Init(ierr)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, ierr)
  h = 1; t0 = MPI_Wtime(); finished = .false.
  do while (.not. finished)
    do i = 1, nx
      if (rank * nx + i < 370) cycle  ! land
      do j = 1, ny
        do k = 1, 8
          h(j, i) = h(j, i) + 1d-2 * cos(h(j, i) * k + j)
        end do
      end do
    end do
    call MPI_Sendrecv(h(:, merge(nx, 1, rank == 0)), ny, MPI_DOUBLE_PRECISION, 1 - rank, 0, halo, ny, &
                      MPI_DOUBLE_PRECISION, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE, ierr)
    finished = MPI_Wtime() - t0 > 9.5
    call MPI_Bcast(finished, 1, MPI_LOGICAL, 0, MPI_COMM_WORLD, ierr)
  end do
  print *, rank, sum(h) + sum(halo)
  call MPI_Finalize(ierr)
end program
