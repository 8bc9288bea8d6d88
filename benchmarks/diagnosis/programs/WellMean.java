// True cause: this is launched, and compiled, once for each well; its own work takes a millisecond.
import java.util.Random;

public class WellMean {
    public static void main(String[] args) {
        System.out.println(args[0] + " " + new Random(Long.parseLong(args[0])).doubles(384).average().orElse(0));
    }
}
