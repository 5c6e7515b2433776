// A channel on the official MCP TypeScript SDK. It prints its port, serves MCP
// at /mcp, and takes a test's orders at /notify, /ping, /poll, /streams, /forget and /sessions.
import { randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { Server } from "@modelcontextprotocol/sdk/server/index.js";
import { StreamableHTTPServerTransport } from "@modelcontextprotocol/sdk/server/streamableHttp.js";

const sessions = new Map();
let latest;
let opened = 0;
let streams = 0;

// The store in the SDK's examples orders events of one millisecond at random.
class EventStore {
  events = [];
  async storeEvent(stream, message) {
    return String(this.events.push({ stream, message }));
  }
  async replayEventsAfter(id, { send }) {
    const { stream } = this.events[id - 1];
    for (let i = Number(id); i < this.events.length; i++) {
      if (this.events[i].stream === stream) await send(String(i + 1), this.events[i].message);
    }
    return stream;
  }
}

async function open() {
  const server = new Server({ name: "doorbell", version: "1" }, { capabilities: { experimental: { "claude/channel": {} } } });
  const transport = new StreamableHTTPServerTransport({
    sessionIdGenerator: randomUUID,
    eventStore: new EventStore(),
    retryInterval: 100,
    onsessioninitialized(id) {
      sessions.set(id, transport);
      latest = server;
      opened++;
    },
  });
  await server.connect(transport);
  return transport;
}

const orders = {
  "/notify": (params) => latest.notification({ method: "notifications/claude/channel", params }),
  "/ping": () => latest.ping(),
  "/poll": () => latest.transport.closeStandaloneSSEStream(),
  "/streams": () => streams,
  "/forget": () => (sessions.clear(), latest.close()),
  "/sessions": () => opened,
};

const http = createServer(async (req, res) => {
  if (orders[req.url]) return res.end(JSON.stringify(await orders[req.url](await json(req))));
  if (req.headers.authorization !== `Bearer ${process.argv[2]}`) return res.writeHead(401).end();
  const id = req.headers["mcp-session-id"];
  const transport = id ? sessions.get(id) : await open();
  if (!transport) return res.writeHead(404).end();
  if (req.method === "GET") streams++;
  await transport.handleRequest(req, res);
});
http.listen(0, "127.0.0.1", () => console.log(http.address().port));
process.stdin.on("end", () => process.exit()).resume();
