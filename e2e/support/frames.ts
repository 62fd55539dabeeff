// What a page's sockets are sent.

import { inflateRawSync } from "node:zlib";
import type { Page } from "@playwright/test";

export interface Frame {
  text: string;
  /** As it was sent. */
  bytes: number;
  kind: "whole" | "patch" | "beat";
}

export function onFrame(page: Page, hear: (frame: Frame) => void): void {
  page.on("websocket", (socket) =>
    socket.on("framereceived", ({ payload }) => {
      const text = typeof payload === "string" ? payload : inflateRawSync(payload).toString();
      hear({ text, bytes: Buffer.byteLength(payload), kind: text.split('"', 2)[1] as Frame["kind"] });
    }),
  );
}
