// Healthy: six independent threads share two CPUs at no measurable cost, and their garbage is cheap.
import java.util.*;
import java.util.concurrent.*;

public class Epidemic {
    public static void main(String[] args) throws Exception {
        long end = System.nanoTime() + 10_000_000_000L;
        Callable<Double> chain = () -> {
            SplittableRandom random = new SplittableRandom();
            double total = 0;
            while (System.nanoTime() < end) {
                double[] infected = new double[2000];
                for (int day = 1; day < infected.length; day++)
                    infected[day] = Math.log1p(infected[day - 1] * Math.exp(random.nextDouble()) + 1);
                total += infected[1999];
            }
            return total;
        };
        ExecutorService pool = Executors.newFixedThreadPool(6);
        for (Future<Double> result : pool.invokeAll(Collections.nCopies(6, chain))) System.out.println(result.get());
        pool.shutdown();
    }
}
