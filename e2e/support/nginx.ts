// A real nginx on loopback, with the configuration in `deploy`.

import { mkdtempSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { type Lab, expect } from "./fixtures.ts";
import { Child, ROOT } from "./process.ts";

/** `edit` may change the `location` block. */
export async function nginx(lab: Lab, port: number, upstream: string, edit = (text: string) => text): Promise<void> {
  const dir = mkdtempSync(join(lab.dir, "nginx"));
  const location = edit(readFileSync(join(ROOT, "deploy/nginx.conf"), "utf8")).replace("127.0.0.1:4680", upstream);
  const folders = ["client_body", "proxy", "fastcgi", "uwsgi", "scgi"].map((use) => `${use}_temp_path ${dir};`);
  const http = `access_log off; ${folders.join(" ")} server { listen 127.0.0.1:${port};\n${location}}`;
  // As root, it would look for an account that the system may not have.
  const user = process.getuid?.() === 0 ? "user root root;" : "";
  const config = `${user} daemon off; master_process off; pid ${dir}/pid; events {} http { ${http} }`;
  writeFileSync(join(dir, "nginx.conf"), config);
  const child = lab.own(new Child("nginx", ["-e", "stderr", "-p", dir, "-c", join(dir, "nginx.conf")]));
  const answers = () =>
    fetch(`http://127.0.0.1:${port}/plimsoll/healthz`).then(
      (response) => response.status,
      () => child.stderr,
    );
  await expect.poll(answers).toBe(200);
}
