import { useEffect, useState } from "preact/hooks";
import { messageOf, signIn } from "../host";
import { t } from "../i18n";
import { Brand, Preferences } from "../parts/Frame";

export function SignIn({
  linkedToken,
  isSigningOut,
  onDone,
}: {
  linkedToken: string;
  isSigningOut: boolean;
  onDone: () => void;
}) {
  const [token, setToken] = useState(linkedToken);
  const [error, setError] = useState("");
  const submit = () => signIn(token).then(onDone, (failure) => setError(messageOf(failure)));
  useEffect(() => {
    if (linkedToken) submit();
  }, []);
  if (linkedToken && !error) return null;

  return (
    <main class="sign-in">
      <form
        class="card"
        onSubmit={(event) => {
          event.preventDefault();
          submit();
        }}
      >
        <h1>
          <Brand />
        </h1>
        <label for="token">{t.adminToken}</label>
        <input
          id="token"
          type="password"
          autocomplete="current-password"
          required
          autofocus
          aria-invalid={!!error}
          value={token}
          onInput={(event) => setToken(event.currentTarget.value)}
        />
        {error && (
          <p class="mistake" role="alert">
            {error}
          </p>
        )}
        <button type="submit" class="primary">
          {t.signIn}
        </button>
        <p class="help">{t.tokenHelp}</p>
        {isSigningOut && <p class="banner warn late">{t.signingOut}</p>}
      </form>
      <div class="tools">
        <Preferences />
      </div>
    </main>
  );
}
