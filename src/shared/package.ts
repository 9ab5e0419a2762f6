import { createRequire } from "node:module";

/** What this package's manifest says of it. */
export const PACKAGE: Readonly<Record<"name" | "version" | "description", string>> = createRequire(
  import.meta.url,
)("verity-db/package.json");
