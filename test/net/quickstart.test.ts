import { spawn } from "node:child_process";
import { once } from "node:events";
import { appendFileSync, copyFileSync, mkdirSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { fileURLToPath } from "node:url";
import { expect, it, onTestFinished } from "vitest";
import { describeNodeKey } from "../../src/net.js";
import { cliPath } from "../support/cli.js";
import { scratchFolder } from "../support/files.js";
import { eventually, listenOf, metricOf, startNode, testChain } from "./support.js";

const script = fileURLToPath(
  new URL("../../examples/lean-quickstart/verity-cmd.sh", import.meta.url),
);

it.skipIf(process.platform === "win32")(
  "starts from a genesis folder as lean-quickstart does it",
  { tags: "long" },
  async () => {
    const chain = testChain();
    const [ownKey, peerKey] = [Buffer.alloc(32, 1), Buffer.alloc(32, 2)];
    const peer = await startNode(chain, 10, { nodeKey: peerKey });
    const { enr } = await describeNodeKey(peerKey, listenOf(peer.address));
    const folder = scratchFolder();
    const [configDir, dataDir] = [join(folder, "local devnet", "genesis"), join(folder, "data")];
    for (const path of [configDir, join(dataDir, "verity_0")]) mkdirSync(path, { recursive: true });
    copyFileSync(chain.genesisFile, join(configDir, "config.yaml"));
    appendFileSync(
      join(configDir, "config.yaml"),
      "ATTESTATION_COMMITTEE_COUNT: 2\nACTIVE_EPOCH: 18\n",
    );
    // A node without validators is in neither list.
    writeFileSync(join(configDir, "nodes.yaml"), `- ${enr}\n`);
    writeFileSync(join(configDir, "verity_0.key"), `${ownKey.toString("hex")}\n`);
    writeFileSync(join(configDir, "validators.yaml"), "zeam_0:\n    - 0\n");
    writeFileSync(join(dataDir, "verity_0", "stdout.log"), "");
    const launcher = `#!/bin/sh\nexec '${process.execPath}' '${cliPath}' "$@"\n`;
    writeFileSync(join(folder, "verity-db"), launcher, { mode: 0o755 });

    const ports = { quicPort: "0", apiPort: "0", metricsPort: "0", verityHost: "127.0.0.1" };
    const env = {
      PATH: folder + delimiter + process.env.PATH,
      configDir,
      dataDir,
      item: "verity_0",
      ...ports,
    };
    const child = spawn("bash", ["-c", 'source "$0"; eval "exec $node_binary"', script], { env });
    onTestFinished(async () => void (child.kill() && (await once(child, "close"))));
    let output = "";
    for (const stream of [child.stdout, child.stderr])
      stream.on("data", (text) => (output += text));
    await eventually(() => output).toMatch(/head 10 .* synced/);

    const url = /Listening on (\S+)/.exec(output)![1];
    expect(await (await fetch(`${url}/lean/v0/validators`)).text()).toContain('"node":"zeam_0"');
    expect(output).toContain(`/p2p/${(await describeNodeKey(ownKey)).peerId}`);
    expect(await (await fetch(`${url}/v0/health`)).json()).toMatchObject({ status: "healthy" });
    expect(
      metricOf(await (await fetch(`${url}/metrics`)).text(), "lean_attestation_committee_count"),
    ).toBe(2);
  },
);
