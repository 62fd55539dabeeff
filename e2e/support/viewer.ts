// A WebSocket client that acts as an open page. Hundreds can run at once, and unlike a browser it can stop reading.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { constants, inflateRawSync } from "node:zlib";
import type { Lab, Server } from "./fixtures.ts";

const TEXT_FRAME = 0x81;
const BINARY_FRAME = 0x82;

const inflateStart = (compressed: Buffer) =>
  inflateRawSync(compressed.subarray(0, 1024), { finishFlush: constants.Z_SYNC_FLUSH });

export class Viewer {
  revision = 0;
  fullViews = 0;
  patches = 0;
  bytes = 0;
  /** The number of patches that did not follow directly from the previous revision. */
  missedPatches = 0;
  /** Receives each full view and each patch. For a compressed message, it receives only the first part. */
  listener?: (message: Buffer) => void;
  /** The first full view, unless it came compressed. */
  firstView?: Buffer;
  private unread: Buffer = Buffer.alloc(0);

  private constructor(
    readonly socket: Socket,
    private readonly isCompressed: boolean,
  ) {}

  /** Subscribes to the page at `link`. Browsers ask for compressed messages. */
  static async open(lab: Lab, server: Server, link: string, isCompressed = false): Promise<Viewer> {
    const headers = {
      Connection: "Upgrade",
      Upgrade: "websocket",
      Origin: server.url,
      "Sec-WebSocket-Version": "13",
      "Sec-WebSocket-Key": randomBytes(16).toString("base64"),
    };
    const query = new URLSearchParams({ link, ...(isCompressed && { packing: "deflate" }) });
    const sent = request(`${server.url}/api/v1/live?${query}`, { headers, agent: false }).end();
    sent.on("response", ({ statusCode }) => sent.emit("error", new Error(`${link}: ${statusCode}`)));
    const [, socket, head] = (await once(sent, "upgrade")) as [IncomingMessage, Socket, Buffer];
    lab.onCleanup(() => Promise.resolve(socket.destroy()));
    const viewer = new Viewer(socket, isCompressed);
    viewer.receive(head);
    socket.on("data", (data: Buffer) => viewer.receive(data)).on("error", () => undefined);
    return viewer;
  }

  get isConnected(): boolean {
    return this.socket.readyState === "open";
  }

  /** Splits the received bytes into messages. The server sends each message as one unmasked frame. */
  private receive(data: Buffer): void {
    this.bytes += data.length;
    let rest = this.unread.length ? Buffer.concat([this.unread, data]) : data;
    while (rest.length >= 2) {
      const headerLength = { 126: 4, 127: 10 }[rest[1]] ?? 2;
      if (rest.length < headerLength) break;
      let payloadLength = rest[1];
      if (headerLength === 4) payloadLength = rest.readUInt16BE(2);
      if (headerLength === 10) payloadLength = rest.readUInt32BE(6);
      const end = headerLength + payloadLength;
      if (rest.length < end) break;
      if (rest[0] === TEXT_FRAME) this.record(rest.subarray(headerLength, end));
      if (rest[0] === BINARY_FRAME) this.record(inflateStart(rest.subarray(headerLength, end)));
      rest = rest.subarray(end);
    }
    this.unread = rest;
  }

  /** Counts a message. Only its start is parsed, or hundreds of viewers would take the CPU away from the server. */
  private record(message: Buffer): void {
    const head = message.toString("utf8", 0, 200);
    if (head.startsWith('{"beat"')) return;
    const [, kind, revision] = /^\{"(whole|patch)".*?"revision":(\d+)/.exec(head) ?? [];
    if (!kind) throw new Error(`unknown kind of message: ${head}`);
    if (kind === "patch" && Number(revision) !== this.revision + 1) this.missedPatches++;
    if (kind === "patch") this.patches++;
    else this.fullViews++;
    if (!this.isCompressed) this.firstView ??= message;
    this.revision = Number(revision);
    this.listener?.(message);
  }
}
