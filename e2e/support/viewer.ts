// A live page without a browser: cheap enough for hundreds, and able to stop reading, which a browser never does.

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { type IncomingMessage, request } from "node:http";
import type { Socket } from "node:net";
import { constants, inflateRawSync } from "node:zlib";
import type { Lab, Server } from "./fixtures.ts";

const [TEXT_FRAME, BINARY_FRAME] = [0x81, 0x82];

const unpackStart = (packed: Buffer) =>
  inflateRawSync(packed.subarray(0, 1024), { finishFlush: constants.Z_SYNC_FLUSH });

export class Viewer {
  revision = 0;
  wholes = 0;
  patches = 0;
  bytes = 0;
  /** The patches that did not follow from the revision that was held. */
  gaps = 0;
  /** Is handed each whole view and each patch; of a packed one, only the start. */
  listener?: (message: Buffer) => void;
  private unread: Buffer = Buffer.alloc(0);

  private constructor(readonly socket: Socket) {}

  /** A browser asks for its messages to be packed. */
  static async open(lab: Lab, server: Server, link: string, isPacked = false): Promise<Viewer> {
    const headers = {
      Connection: "Upgrade",
      Upgrade: "websocket",
      Origin: server.url,
      "Sec-WebSocket-Version": "13",
      "Sec-WebSocket-Key": randomBytes(16).toString("base64"),
    };
    const query = new URLSearchParams({ link, ...(isPacked && { packing: "deflate" }) });
    const sent = request(`${server.url}/api/v1/live?${query}`, { headers, agent: false }).end();
    sent.on("response", ({ statusCode }) => sent.emit("error", new Error(`${link}: ${statusCode}`)));
    const [, socket, head] = (await once(sent, "upgrade")) as [IncomingMessage, Socket, Buffer];
    lab.atEnd(() => Promise.resolve(socket.destroy()));
    const viewer = new Viewer(socket);
    viewer.receive(head);
    socket.on("data", (data: Buffer) => viewer.receive(data)).on("error", () => undefined);
    return viewer;
  }

  get isConnected(): boolean {
    return this.socket.readyState === "open";
  }

  /** The server sends each message as one frame, without a mask. */
  private receive(data: Buffer): void {
    this.bytes += data.length;
    let rest = this.unread.length ? Buffer.concat([this.unread, data]) : data;
    while (rest.length >= 2) {
      const start = { 126: 4, 127: 10 }[rest[1]] ?? 2;
      if (rest.length < start) break;
      const end = start + (start === 2 ? rest[1] : start === 4 ? rest.readUInt16BE(2) : rest.readUInt32BE(6));
      if (rest.length < end) break;
      if (rest[0] === TEXT_FRAME) this.note(rest.subarray(start, end));
      if (rest[0] === BINARY_FRAME) this.note(unpackStart(rest.subarray(start, end)));
      rest = rest.subarray(end);
    }
    this.unread = rest;
  }

  /** Only the head is read: hundreds of viewers that parse every view would take the CPU from the server. */
  private note(message: Buffer): void {
    const head = message.toString("utf8", 0, 200);
    if (head.startsWith('{"beat"')) return;
    const [, kind, number] = /^\{"(whole|patch)".*?"revision":(\d+)/.exec(head) ?? [];
    if (!kind) throw new Error(`a message of no known kind: ${head}`);
    if (kind === "patch" && Number(number) !== this.revision + 1) this.gaps++;
    this[kind === "patch" ? "patches" : "wholes"]++;
    this.revision = Number(number);
    this.listener?.(message);
  }
}
