// Starts a real Prometheus and a real Alertmanager on loopback, with the examples in `deploy`.

import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect } from "./fixtures.ts";
import { LAB_DIR } from "./nomad.ts";
import { Child, ROOT, freePorts } from "./process.ts";

export const readExample = (name: string): string => readFileSync(join(ROOT, "deploy", name), "utf8");

interface Settings {
  /** The `host:port` of each replica. */
  targets: string[];
  publicUrl: string;
  metricsKey: string;
  pagerUrl: string;
  chatUrl: string;
}

/** Changes only the examples' addresses and times. Returns the URL of Prometheus. */
export async function startMonitoring(lab: Lab, settings: Settings): Promise<string> {
  const dir = mkdtempSync(join(lab.dir, "monitor"));
  const port = await freePorts(2);
  const files = {
    "plimsoll.key": settings.metricsKey,
    "chat-url": settings.chatUrl,
    "alerts.yml": readExample("alerts.yml")
      .replaceAll(/for: \w+/g, "for: 2s")
      .replaceAll("[1m]", "[5s]"),
    "prometheus.yml": readExample("prometheus.yml")
      .replaceAll("15s", "1s")
      .replace("https://ops.example.com/plimsoll", settings.publicUrl)
      .replace(/\["10\.0.*?\]/, JSON.stringify(settings.targets))
      .replace("localhost:9093", `127.0.0.1:${port + 1}`),
    "alertmanager.yml": readExample("alertmanager.yml")
      .replace("group_wait: 30s", "group_wait: 5s")
      .replace("group_interval: 5m", "group_interval: 5s")
      .replace("https://pager.example.com/alerts", settings.pagerUrl)
      .replace("/etc/alertmanager/plimsoll-webhook-url", join(dir, "chat-url")),
  };
  expect(files["prometheus.yml"] + files["alertmanager.yml"]).not.toMatch(/example\.com|10\.0\.0|9093/);
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  const start = (program: string, at: number) =>
    lab.stopOnCleanup(new Child(join(LAB_DIR, "monitor"), [program, dir, `${at}`]));
  await start("alertmanager", port + 1).waitForOutput(/Listening on/);
  await start("prometheus", port).waitForOutput(/Server is ready/);
  return `http://127.0.0.1:${port}`;
}
