// Does the one thing that its argument names, and prints "ok".

const assert = require("node:assert");
const { once } = require("node:events");

const cases = {
  async hello() {},

  async threads() {
    const { Worker } = require("node:worker_threads");
    const body = `let sum = 0;
      for (let i = 0; i < 1e6; i++) sum += [i].length;
      require("node:worker_threads").parentPort.postMessage(sum);`;
    const start = () => once(new Worker(body, { eval: true }), "message");
    assert.deepEqual(await Promise.all([start(), start()]), [[1e6], [1e6]]);
  },

  async timers() {
    for (let i = 0; i < 10; i++) {
      await require("node:timers/promises").setTimeout(5);
      console.log(performance.now(), Math.random());
    }
  },

  async child() {
    const run = require("node:util").promisify(require("node:child_process").execFile);
    assert.equal((await run("echo", ["x"])).stdout, "x\n");
  },

  async http() {
    const http = require("node:http");
    const server = http.createServer((request, response) => response.end(request.url));
    await once(server.listen(0, "127.0.0.1"), "listening");
    for (let i = 0; i < 20; i++) {
      const request = http.get(`http://127.0.0.1:${server.address().port}/${i}`);
      const [response] = await once(request, "response");
      assert.equal((await response.toArray()).join(""), `/${i}`);
    }
    server.close();
  },
};

cases[process.argv[2]]().then(() => console.log("ok"));
