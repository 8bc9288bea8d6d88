// True cause: run with a heap barely above its live index, this spends most of its time collecting garbage.
import java.lang.management.ManagementFactory;
import java.util.*;

public class KmerIndex {
    public static void main(String[] args) throws Exception {
        long end = System.nanoTime() + 9_500_000_000L;
        Runnable count = () -> {
            Map<Long, int[]> index = new HashMap<>();
            SplittableRandom random = new SplittableRandom();
            for (long k = 0; k < 720_000; k++) index.put(k, new int[2]);
            while (System.nanoTime() < end)
                for (int i = 0; i < 1000; i++) index.put(random.nextLong(720_000), new int[] {i, 1});
        };
        Thread forward = new Thread(count), reverse = new Thread(count);
        forward.start(); reverse.start();
        forward.join(); reverse.join();
        ManagementFactory.getGarbageCollectorMXBeans().forEach(b -> System.out.println(b.getName() + " " + b.getCollectionTime() + " ms"));
    }
}
