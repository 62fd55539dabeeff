// A webhook on loopback that keeps what it receives.

import type { ServerResponse } from "node:http";
import { text } from "node:stream/consumers";
import { type Lab, expect } from "./fixtures.ts";

/** The part of every webhook's URL that must appear in no output. */
export const WEBHOOK_SECRET = "T0ken-of-the-hook";

export interface NotificationEvent {
  at: number;
  kind: string;
  severity: string;
  region: string | null;
  namespace: string | null;
  job: string | null;
  node: string | null;
  message: string;
  url: string | null;
}

export interface Notification {
  text: string;
  event: NotificationEvent & { count: number; related: NotificationEvent[] };
}

export class Webhook<Body = Notification> {
  url = "";
  readonly accepted: Body[] = [];
  /** When each request arrived, in milliseconds. */
  readonly attempts: number[] = [];
  /** Each answers one request, in place of accepting it. */
  readonly failures: ((response: ServerResponse) => unknown)[] = [];

  static async start<Body = Notification>(lab: Lab): Promise<Webhook<Body>> {
    const webhook = new Webhook<Body>();
    const address = await lab.serveHttp((request, response) => {
      void text(request).then((body) => {
        webhook.attempts.push(Date.now());
        const fail = webhook.failures.shift();
        if (fail) return fail(response);
        if (request.headers["content-type"] !== "application/json") return response.writeHead(415).end();
        webhook.accepted.push(JSON.parse(body) as Body);
        return response.end("ok");
      });
    });
    webhook.url = `${address}/services/${WEBHOOK_SECRET}?key=${WEBHOOK_SECRET}`;
    return webhook;
  }
}

export const kinds = (webhook: Webhook): string[] => webhook.accepted.map(({ event }) => event.kind);

/** Waits until these are all the kinds that the webhook has received, and returns the last message. */
export async function expectKinds(webhook: Webhook, ...expected: string[]): Promise<Notification> {
  await expect.poll(() => webhook.accepted.length, { timeout: 150_000 }).toBeGreaterThanOrEqual(expected.length);
  expect(kinds(webhook), webhook.accepted.map(({ text }) => text).join("\n")).toEqual(expected);
  return webhook.accepted[expected.length - 1];
}

/** The URL of a message's link. */
export const linkOf = ({ text }: Notification): string => /<(http[^|>]+)\|[^>]+>$/.exec(text)?.[1] ?? "";
