// True cause: this waits for sort without reading its output, so sort blocks on a full pipe for ever.
public class Launcher {
    public static void main(String[] args) throws Exception {
        Process child = new ProcessBuilder("sort", "-n", "depths.txt").start();
        child.waitFor();
        System.out.println(new String(child.getInputStream().readAllBytes()).lines().count());
    }
}
