import java.nio.file.Files;
import java.nio.file.Path;

/** Runs one job after another in this JVM, as lines are appended to a file of orders. */
final class Host {
    interface Job {
        AutoCloseable start(String[] arguments) throws Exception;
    }

    /** A line of arguments with tabs between them starts the job, and the line after it stops the job. */
    static void serve(Path orders, Job job) {
        try {
            for (int line = 0; ; line += 2) {
                try (AutoCloseable running = job.start(await(orders, line).split("\t"))) {
                    await(orders, line + 1);
                }
                System.out.println("The job has stopped.");
            }
        } catch (Throwable error) {
            fail(error);
        }
    }

    static void fail(Throwable error) {
        error.printStackTrace();
        Runtime.getRuntime().halt(1);
    }

    private static String await(Path orders, int line) throws Exception {
        while (true) {
            String[] lines = Files.readString(orders).split("\n", -1);
            if (line < lines.length - 1) {
                return lines[line];
            }
            Thread.sleep(100);
        }
    }
}
