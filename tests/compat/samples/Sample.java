import com.sun.net.httpserver.HttpServer;
import java.io.InputStream;
import java.net.InetSocketAddress;
import java.net.URI;
import java.util.concurrent.CountDownLatch;
import java.util.concurrent.Executors;
import java.util.concurrent.SynchronousQueue;
import java.util.concurrent.TimeUnit;

/** Does the one thing that its argument names, and prints "ok". */
public class Sample {
  static void expect(InputStream stream, String text) throws Exception {
    if (!new String(stream.readAllBytes()).equals(text)) throw new AssertionError(text);
  }

  // The workers make enough garbage for several collections, and print in the schedule's order.
  static void threads() throws Exception {
    var queue = new SynchronousQueue<byte[]>();
    var pool = Executors.newFixedThreadPool(8);
    for (int i = 0; i < 400; i++) {
      int size = 100_000 + i % 8;
      pool.submit(
          () -> {
            queue.put(new byte[size]);
            return null;
          });
    }
    for (int i = 0; i < 400; i++) System.out.print(queue.take().length % 8);
    pool.shutdown();
  }

  static void timers() throws Exception {
    var ticks = new CountDownLatch(10);
    var timer = Executors.newScheduledThreadPool(1);
    timer.scheduleAtFixedRate(ticks::countDown, 5, 5, TimeUnit.MILLISECONDS);
    ticks.await();
    System.out.println(System.nanoTime());
    timer.shutdown();
  }

  static void http() throws Exception {
    var server = HttpServer.create(new InetSocketAddress("127.0.0.1", 0), 0);
    server.createContext(
        "/",
        exchange -> {
          exchange.sendResponseHeaders(200, 0);
          exchange.getResponseBody().write(exchange.getRequestURI().getPath().getBytes());
          exchange.close();
        });
    server.start();
    var base = URI.create("http://127.0.0.1:" + server.getAddress().getPort());
    for (int i = 0; i < 20; i++) expect(base.resolve("/" + i).toURL().openStream(), "/" + i);
    server.stop(0);
  }

  public static void main(String[] arguments) throws Exception {
    switch (arguments[0]) {
      case "hello" -> {}
      case "threads" -> threads();
      case "timers" -> timers();
      case "child" -> expect(new ProcessBuilder("echo", "x").start().getInputStream(), "x\n");
      case "http" -> http();
      default -> throw new IllegalArgumentException(arguments[0]);
    }
    System.out.println("ok");
  }
}
