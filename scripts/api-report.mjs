// Writes api/, a report of each entry point's public surface. With --check it only compares.
import { readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";
import { Extractor, ExtractorConfig } from "@microsoft/api-extractor";

const root = fileURLToPath(new URL("..", import.meta.url));
const manifestPath = join(root, "package.json");
const entryPoints = Object.values(JSON.parse(readFileSync(manifestPath, "utf8")).exports).flatMap(
  ({ types }) => types ?? [],
);
const UNDOCUMENTED = /\(undocumented\)\n.*/g;

function report(declarations) {
  const config = ExtractorConfig.prepare({
    packageJsonFullPath: manifestPath,
    configObjectFullPath: undefined,
    configObject: {
      projectFolder: root,
      mainEntryPointFilePath: join(root, declarations),
      newlineKind: "lf",
      compiler: { tsconfigFilePath: join(root, "tsconfig.json") },
      apiReport: {
        enabled: true,
        reportFileName: basename(declarations, ".d.ts"),
        reportFolder: join(root, "api"),
        reportTempFolder: join(root, "build", "api"),
        // A type that an export mentions is part of the surface, exported or not.
        includeForgottenExports: true,
      },
    },
  });
  const { succeeded } = Extractor.invoke(config, {
    localBuild: !process.argv.includes("--check"),
    printApiReportDiff: true,
  });
  const text = readFileSync(
    join(config.reportTempFolder, config.reportConfigs[0].fileName),
    "utf8",
  );
  const undocumented = text.match(UNDOCUMENTED) ?? [];
  for (const found of undocumented) console.error(`no doc comment: ${found.split("\n")[1]}`);
  return succeeded && undocumented.length === 0;
}

if (entryPoints.map(report).includes(false)) {
  console.error("Document every export and member, run `npm run api`, and commit api/.");
  process.exitCode = 1;
}
