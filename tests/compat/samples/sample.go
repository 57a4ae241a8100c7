// Does the one thing that its argument names, and prints "ok".
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"time"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// The workers make enough garbage for several collections, and print in the schedule's order.
func threads() bool {
	results := make(chan int)
	for worker := 0; worker < 8; worker++ {
		go func(worker int) {
			for round := 0; round < 50; round++ {
				table := map[int][]byte{}
				for i := 0; i < 100; i++ {
					table[i] = make([]byte, 1024)
				}
				results <- worker + len(table)
			}
		}(worker)
	}
	sum := 0
	for i := 0; i < 400; i++ {
		result := <-results
		fmt.Print(result - 100)
		sum += result
	}
	return sum == 41400
}

func timers() bool {
	start := time.Now()
	ticks := time.Tick(5 * time.Millisecond)
	for i := 0; i < 10; i++ {
		fmt.Println((<-ticks).Sub(start))
	}
	return time.Since(start) >= 50*time.Millisecond
}

func serve() bool {
	listener := must(net.Listen("tcp", "127.0.0.1:0"))
	go http.Serve(listener, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		io.WriteString(w, r.URL.Path)
	}))
	for i := 0; i < 20; i++ {
		path := fmt.Sprint("/", i)
		response := must(http.Get("http://" + listener.Addr().String() + path))
		if string(must(io.ReadAll(response.Body))) != path {
			return false
		}
	}
	return true
}

func main() {
	cases := map[string]func() bool{
		"hello":   func() bool { return true },
		"threads": threads,
		"timers":  timers,
		"child":   func() bool { return string(must(exec.Command("echo", "x").Output())) == "x\n" },
		"http":    serve,
	}
	if !cases[os.Args[1]]() {
		os.Exit(1)
	}
	fmt.Println("ok")
}
