// Tests that a client which is generated from the OpenAPI description compiles, and works.

import { symlinkSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, expectExitCode, test } from "../support/fixtures.ts";
import { Child, ROOT } from "../support/process.ts";

const PROGRAM = `
import createClient from "openapi-fetch";
import type { paths } from "./api.js";

const client = createClient<paths>({ baseUrl: process.argv[2] });
const plan = await client.GET("/api/v1/plan", {
  params: { query: { goal: ["coverage", "stacking"], max_moves: 1, tolerance: 12.5, exact: true, accept: ["downtime"] } },
});
const preflight = await client.POST("/api/v1/preflight", { params: { query: { parallel: 2 } }, body: plan.data! });
const events = await client.GET("/api/v1/events", {
  params: { query: { kind: ["gap_opened"], limit: 1, to: new Date().toISOString() } },
});
const fit = await client.GET("/api/v1/fit", { params: { query: { memory: 999_999 } } });
console.log(JSON.stringify([plan.data?.moves.length, preflight.data?.ready, events.data?.events[0].kind, fit.data?.answer.tone]));

export async function mistakes() {
  // @ts-expect-error A number of moves is no text.
  await client.GET("/api/v1/plan", { params: { query: { max_moves: "few" } } });
  // @ts-expect-error There is no such goal.
  await client.GET("/api/v1/plan", { params: { query: { goal: ["tidy"] } } });
  // @ts-expect-error There is no such command.
  await client.POST("/api/v1/runs/{id}/{order}", { params: { path: { id: "a", order: "abort" } } });
}
`;

interface Parameter {
  name: string;
  in: string;
  schema: { type: string; format?: string; enum?: string[]; minimum?: number; items?: Parameter["schema"] };
}

test("a generated TypeScript client has real types, and plans and reads with them", async ({ lab }) => {
  const { url } = await lab.serve({ PLIMSOLL_OPERATOR_KEY: "" }, "--demo");
  writeFileSync(join(lab.dir, "openapi.json"), (await lab.run(["openapi"])).stdout);
  writeFileSync(join(lab.dir, "client.mts"), PROGRAM);
  symlinkSync(join(ROOT, "node_modules"), join(lab.dir, "node_modules"));
  const script = `cd "$0" && PATH=$PWD/node_modules/.bin:$PATH
    REDOCLY_TELEMETRY=off openapi-typescript openapi.json --output api.d.ts >&2
    tsc --strict --skipLibCheck --module nodenext --target es2023 --types node client.mts >&2
    node client.mjs "$1"`;
  const result = await new Child("bash", ["-ec", script, lab.dir, url]).exited;
  expectExitCode(result, 0);
  expect(JSON.parse(result.stdout)).toEqual([1, true, "gap_opened", "bad"]);
});

test("the server accepts each word, number and switch that the description allows", async ({ lab }) => {
  const { url } = await lab.serve({}, "--demo");
  const { paths } = JSON.parse((await lab.run(["openapi"])).stdout) as {
    paths: Record<string, { get?: { parameters: Parameter[] } }>;
  };
  // What a route requires besides.
  const required: Record<string, string> = {
    "/api/v1/what-if": "like=shop-12",
    "/api/v1/maintenance-preview": "node=shop-12",
    "/api/v1/plan": "job=autoscaler",
  };
  const examples = ({ type, enum: words, minimum = 0, items }: Parameter["schema"]): unknown[] =>
    items ? examples(items) : (words ?? { integer: [minimum + 1], number: [12.5], boolean: [true, false] }[type] ?? []);
  const refused = [];
  let requests = 0;
  for (const [path, { get }] of Object.entries(paths).filter(([path]) => !/\{|live$/.test(path))) {
    for (const { name, schema } of get?.parameters ?? []) {
      for (const value of examples(schema)) {
        const response = await fetch(`${url}${path}?${name}=${String(value)}&${required[path] ?? ""}`);
        const body = await response.text();
        requests++;
        if (!response.ok) refused.push(`${path} ${name}=${String(value)}: ${body}`);
      }
    }
  }
  expect(refused).toEqual([]);
  expect(requests).toBeGreaterThan(100);
});
