import { t } from "../i18n";
import { link, useRoute } from "../route";
import { unsaved } from "./draft";

/** A reminder of edits that were left behind on another view. */
export function Unsaved() {
  const { view, query } = useRoute();
  const home = unsaved().find((address) => address !== link(view, { id: query.id ?? "" }));
  if (!home) return null;
  return (
    <p class="banner warn" role="status">
      {t.leftUnsaved} <a href={home}>{t.backToEdits}</a>
    </p>
  );
}
