// The linters lie in target/tools, where an import would not look.
import { createRequire } from "node:module";

const tool = createRequire(new URL("../target/tools/", import.meta.url));

export default [tool("@eslint/js").configs.recommended, { languageOptions: { globals: tool("globals").browser } }];
