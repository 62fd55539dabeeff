// Records the WebSocket messages that a page receives.

import { inflateRawSync } from "node:zlib";
import type { Page } from "@playwright/test";

export interface Frame {
  text: string;
  /** The size on the wire, before decompression. */
  bytes: number;
  kind: "whole" | "patch" | "beat";
}

export function onFrame(page: Page, listener: (frame: Frame) => void): void {
  page.on("websocket", (socket) =>
    socket.on("framereceived", ({ payload }) => {
      const text = typeof payload === "string" ? payload : inflateRawSync(payload).toString();
      listener({ text, bytes: Buffer.byteLength(payload), kind: text.split('"', 2)[1] as Frame["kind"] });
    }),
  );
}
