"""A model-labelled set of what agents' tools print: made-up secrets, and look-alikes that must stay.

A secret stands between « and », as a shape for `fill` or as one of the words in `samples`.
"""

import random
import re
import string

from secret_samples import LISTINGS, Sample, fill, password

# Pasted into chat, with no name beside them.
TOKENS = """
    sk-ant-admin01-<u93>AA sk-ant-ort01-<u95> sk-svcacct-<u156> sk-admin-<u124> AIzaSy<u33> AQ.Ab8RN6<u44>
    1//0<u100> ghu_<a36> ghr_<a76> github_pat_11<U20>_<a59> gldt-<u20> glptt-<h40> glcbt-64_<u20>
    hf_<a34> nvapi-<u64> csk-<l48> fw_3Z<a22> tgp_v1_<u43> tvly-dev-<a32> fc-<h32> jina_<h32><u28>
    sk_<h48> sk-lf-<h8>-<h4>-<h4>-<h4>-<h12> wandb_v1_<a27>_<a49> e2b_<h40> apify_api_<a36> vcp_<a56>
    vck_<a56> rnd_<a28> fm2_lJPE<b180> cfut_<a48> npg_<a12> napi_<l64> AVNS_<u19> re_<a8>_<a24>
    phx_<a47> glc_eyJ<a120> sntrys_eyJ<a130>_<b43> dt0c01.<U24>.<U64> CCIPAT_<a22>_<h40> bkua_<h40>
    figd_<u40> pat<a14>.<h64> pat-na1-<h8>-<h4>-<h4>-<h4>-<h12> secret_<a43> sl.u.<u140> CFPAT-<u43>
    xoxe.xoxp-1-<a160> xoxc-<d12>-<d12>-<d13>-<h64> EAAA<u60> shpss_<h32> rk_test_51<a97> cio<a32>
    dckr_oat_<a32> hvb.<u140> dor_v1_<h64> cmVmdGtuOjAx<a52> <a52>JQQJ99<a6>AAAAA<a21> sqp_<h40>
    AGE-SECRET-KEY-1<U58> <h32>-us14 sk.eyJ1<u70>.<u22> pdl_live_apikey_<l26>_<a22>_<a3>
"""

SCENES = [
    # The environment
    "HOME=/home/dev\nAWS_SESSION_TOKEN=«IQoJb3JpZ2luX2Vj<b320>==»\nAWS_REGION=eu-west-1",
    "TERM=xterm\nCLOUDFLARE_API_TOKEN=«<u40>»\nSHLVL=1",
    "AZURE_DEVOPS_EXT_PAT=«<l52>»",
    "OTEL_EXPORTER_OTLP_HEADERS=x-honeycomb-team=«<a22>»",
    "environ({'LANG': 'C.UTF-8', 'MISTRAL_API_KEY': '«<a32>»', 'PWD': '/srv'})",
    "set -gx TOGETHER_API_KEY «<h64>»",
    'setx COHERE_API_KEY "«<a40>»"',
    "Name                           Value\n----                           -----\nDB_PASSWORD     «password»",
    "PATH=/usr/bin\0REDISCLI_AUTH=«password»\0HOME=/root",
    "+ export TF_VAR_db_password=«password»\n+ terraform apply",
    # Files
    "# DB_PASS=«password»\nDB_HOST=localhost",
    'NEXTAUTH_SECRET="«<b43>=»" # openssl rand -base64 32',
    "APP_KEY=base64:«<b43>=»",
    'SMTP_PASSWORD="«app»"',
    "SENTRY_DSN=https://«<h32>»:«<h32>»@errors.example.org/4",
    "RPC_URL=https://eth-mainnet.g.alchemy.com/v2/«<u32>»",
    "PRIVATE_KEY=0x«<h64>»",
    "HASH_SALT=«<a32>»",
    "JWT_SECRET_PROD=«<h64>»",
    "OPENAI_API_KEY_2=«<a40>»",
    "environment:\n  NEO4J_AUTH: neo4j/«password»",
    "environment:\n  POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-«<a16>»}",
    "command: redis-server --requirepass «password» --appendonly yes",
    "bind 127.0.0.1\nrequirepass «password»\nport 6379",
    'command: ["serve", "--api-key", "«<a32>»"]',
    "client_secret: >-\n  «<u43>»\nscope: read",
    "db.example.org:5432:shop:app:«<a20>»",
    "[remote]\ntype = s3\nsecret_access_key = «<b40>»",
    "[Interface]\nPrivateKey = «<b43>=»\nAddress = 10.0.0.2/32",
    'network={\n  ssid="office"\n  psk="«password»"\n}',
    "github.com:\n    oauth_token: «<h40>»\n    user: dev",
    '"env": {\n  "BRAVE_API_KEY": "«BSA<u28>»"\n}',
    '{"kty":"oct","kid":"main","k":"«<u43>»"}',
    'variable "db_password" {\n  type    = string\n  default = "«password»"\n}',
    "define( 'AUTH_SALT', '«symbols»«symbols»' );",
    "SECRET_KEY = 'django-insecure-«symbols»«symbols»'",
    "storePassword '«password»'\nkeyAlias 'upload'",
    # Clusters and clouds
    "    client-key-data: «LS0tLS1CRUdJTiBSU0EgUFJJ<a400>»",
    "data:\n  tls.key: «LS0tLS1CRUdJTiBQUklW<a400>»\nkind: Secret",
    "data:\n  .dockerconfigjson: «eyJhdXRocyI6<a140>»\nkind: Secret",
    "    Environment:\n      DB_HOST:      db\n      DB_PASSWORD:  «password»",
    "Data\n====\nca.crt:     1099 bytes\ntoken:      «eyJ<u60>.eyJ<u200>.<u342>»",
    '"env": [{"name": "API_TOKEN", "value": "«<h40>»"}]',
    '"Env": [\n  "MYSQL_PASSWORD=«password»",\n  "GOSU_VERSION=1.17"\n]',
    "kubeadm join 10.0.0.4:6443 --token «<l6>.<l16>» --discovery-token-ca-cert-hash sha256:<h64>",
    "docker swarm join --token «SWMTKN-1-<l50>-<l25>» 10.0.0.4:2377",
    '{\n  "Name": "prod/db",\n  "SecretString": "{\\"username\\":\\"app\\",\\"password\\":\\"«symbols»\\"}"',
    '{\n  "Name": "/prod/mail",\n  "Type": "SecureString",\n  "Value": "«<a32>»",\n  "Version": 3\n}',
    "aws configure set aws_secret_access_key «<b40>»",
    "AWS Secret Access Key [None]: «<b40>»",
    "aws rds create-db-instance --master-username app --master-user-password '«symbols»'",
    "ParameterKey=DBPassword,ParameterValue=«<a20>»",
    '{\n  "keyName": "key1",\n  "permissions": "FULL",\n  "value": "«<b76>+ASt<b6>==»"\n}',
    '{\n  "primaryKey": "«<b43>=»"\n}',
    "Endpoint=sb://bus.example.net/;SharedAccessKeyName=root;SharedAccessKey=«<b43>=»",
    "az login --service-principal -u <h8>-<h4>-<h4>-<h4>-<h12> -p «<u34>» --tenant shop",
    "Key         Value\n---         -----\npassword    «password»\nusername    app",
    "Unseal Key 1: «<b44>»",
    "│ Secret Key │ «<h64>» │",
    "gh secret set DEPLOY_TOKEN --body «<a40>»",
    "npm config set //registry.example.org/:_authToken «<h8>-<h4>-<h4>-<h4>-<h12>»",
    "heroku config:set SESSION_SECRET=«<h64>» -a shop",
    # Commands and logs
    "curl https://api.example.org/v1 \\\n  -H 'x-goog-api-key: «<u39>»' \\\n  -d @body.json",
    'curl -H "Ocp-Apim-Subscription-Key: «<h32>»" https://api.example.org',
    "curl -u «<a32>»: https://api.example.org/v1/charges",
    "curl -X POST https://id.example.org/login \\\n  -u 'ops:«password»'",
    'curl -d "{\\"email\\":\\"ops@example.org\\",\\"password\\":\\"«password»\\"}" localhost:3000/login',
    "curl 'https://app.example.org/api' -b 'theme=dark; session=«<u43>»'",
    "< set-cookie: connect.sid=s%3A«<u32>».«<a43>»; Path=/; HttpOnly",
    "git clone https://«<h40>»@git.example.org/team/app.git",
    "redis-cli -h cache -a «password» ping",
    "sqlcmd -S db -U sa -P '«password»' -Q 'select 1'",
    "mongosh -u root -p «password» --authenticationDatabase admin",
    "echo '«password»' | docker login -u ci --password-stdin",
    "echo '«password»' | sudo -S apt-get update",
    "echo 'deploy:«password»' | chpasswd",
    "openssl pkcs12 -export -in a.pem -passout pass:«password»",
    "keytool -list -keystore app.jks -storepass «password»",
    'ConvertTo-SecureString "«password»" -AsPlainText -Force',
    "2026-03-04T10:11:12.1234567Z ##[debug]  with: token: «<a40>»",
    "2026-03-04T10:11:12.1234567Z ::add-mask::«<a32>»",
    "#7 [build 3/6] RUN NPM_TOKEN=«<h8>-<h4>-<h4>-<h4>-<h12>» npm ci",
    "[Note] [Entrypoint]: GENERATED ROOT PASSWORD: «<b32>»",
    "Using generated security password: «<h8>-<h4>-<h4>-<h4>-<h12>»",
    "    http://127.0.0.1:8888/lab?token=«<h48>»",
    "dial failed: app:«password»@tcp(db:3306)/shop",
    "diff --git a/.env b/.env\n@@ -1 +1 @@\n-API_SECRET=«<a32>»\n+API_SECRET=«<a32>»",
    "const key = process.env.MAPS_API_KEY || '«<a32>»';",
    "await page.fill('#password', '«password»');",
    # Chat
    "my api key is «<a32>»",
    "I set the admin password to `«password»`.",
    "- **Username:** admin\n- **Password:** «password»",
]

LOOK_ALIKES = [
    "PWD=/home/dev/shop\nOLDPWD=/home/dev\nSSH_AUTH_SOCK=/tmp/ssh-<a12>/agent.<d5>",
    "GPG_KEY=<h40>\nPYTHON_SHA256=<h64>",
    "TERM_SESSION_ID=<h8>-<h4>-<h4>-<h4>-<h12>\nSTARSHIP_SESSION_KEY=<d16>",
    "GIT_ASKPASS=/opt/code/askpass.sh\nGOOGLE_APPLICATION_CREDENTIALS=/etc/gcp/shop-<h12>.json",
    "MAX_THINKING_TOKENS=31999\nTOKENIZERS_PARALLELISM=false\nACCESS_TOKEN_EXPIRE_MINUTES=30",
    "DB_PASSWORD=\nAPI_KEY=your-api-key-here\nJWT_SECRET=<generate one>\nSMTP_PASS=changeme",
    "POSTGRES_PASSWORD_FILE: /run/secrets/db_password\nsecrets:\n  - db_password\n  - stripe_key_v2",
    "DB_PASSWORD: ${DB_PASSWORD:?set it in .env}\nREDIS_PASSWORD: ${REDIS_PASSWORD:-}",
    "DATABASE_URL=postgres://${DB_USER}:${DB_PASSWORD}@db:5432/shop",
    "PASSWORD=$(openssl rand -base64 24)\nTOKEN=`cat /run/token`",
    "password: {{ .Values.auth.password | b64enc | quote }}",
    "password: !vault |\n  $ANSIBLE_VAULT;1.1;AES256",
    "DB_PASSWORD=op://prod/db/password",
    "token: ${{ secrets.GITHUB_TOKEN }}\nid-token: write\nsecrets: inherit\npersist-credentials: false",
    "  with:\n    token: ***\n  env:\n    NPM_TOKEN: ***\nAUTHORIZATION: basic ***",
    "Cache restored from key: Linux-node-<h64>",
    "  key: v1-deps-<h40>",
    "DB_PASSWORD:  <set to the key 'password' in secret 'db-<l5>'>  Optional: false",
    "valueFrom:\n  secretKeyRef:\n    name: db-credentials\n    key: postgres-password",
    "SecretName:  default-token-<l5>\nimagePullSecrets:\n- name: regcred",
    "NAME                  TYPE     DATA   AGE\ndb-password           Opaque   1      3d4h",
    "Data\n====\npassword:  16 bytes\ntoken:     1024 bytes",
    "    client-key-data: DATA+OMITTED\n    token: REDACTED",
    "    certificate-authority-data: LS0tLS1CRUdJTiBDRVJUSUZJQ0FURS0tLS0t<a300>",
    '"ARN": "arn:aws:secretsmanager:eu-west-1:<d12>:secret:prod/db-<a6>"',
    '"KmsKeyId": "<h8>-<h4>-<h4>-<h4>-<h12>",\n"NextToken": "<b120>"',
    '"Key": "uploads/2026/<h32>.png",\n"ETag": "\\"<h32>\\""',
    '"nextPageToken": "<u60>"',
    "Idempotency-Key: <h8>-<h4>-<h4>-<h4>-<h12>\nSec-WebSocket-Key: <b22>==",
    '"SandboxKey": "/var/run/docker/netns/<h12>"',
    "  + password = (sensitive value)\n  + secret   = (known after apply)",
    "random_password.db: Creation complete after 0s [id=none]",
    "aws_secretsmanager_secret.db: Refreshing state... [id=prod-db]",
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAI<b43> dev@laptop",
    "Server host key: ssh-ed25519 SHA256:<b43>",
    "[Peer]\nPublicKey = <b43>=",
    "STRIPE_PUBLISHABLE_KEY=pk_test_<a24>",
    "Token: gho_************************************\nToken scopes: 'gist', 'repo'",
    "Incorrect API key provided: sk-proj-********************<a4>.",
    'FATAL:  password authentication failed for user "app"',
    "ERROR 1045 (28000): Access denied for user 'root'@'localhost' (using password: YES)",
    "[sudo] password for dev: \nSorry, try again.",
    "Enter password: \nWelcome to the MySQL monitor.",
    "dev@host's password:\n\nPermission denied, please try again.",
    "New password:\nRetype new password:\npasswd: password updated successfully",
    "passwd:         files systemd\nshadow:         files",
    "/etc/passwd:daemon:x:1:1:daemon:/usr/sbin:/usr/sbin/nologin",
    "src/auth/password.ts:14:export function hash(password: string) {",
    "tests/test_auth.py::test_reset_password PASSED   [ 40%]",
    "--- PASS: TestLogin/empty_password (0.01s)\nPASS: test-base64.sh",
    "<h7> Fix password: reject empty values",
    'curl -H "Authorization: Bearer $API_TOKEN" -u "$USER:$PASS" https://api.example.org',
    "docker run -p 5432:5432 -u 1000:1000 postgres && mkdir -p out/v2 && mysql -u root -p shop",
    "docker build --secret id=npmrc,src=.npmrc .",
    "kubectl create secret generic db --from-file=password=./password.txt",
    '"password": "Mot de passe",\n"confirmPassword": "Passwort bestätigen"',
    '"password": "Contraseña",\n"forgotPassword": "Forgot your password?"',
    '"password": "パスワード"',
    "| DB_PASSWORD | Password of the database user | required |\n| API_KEY | `string` | none |",
    "| password | varchar(255) | NO |\n| token | character varying(64) | YES |",
    "**Password:** at least 12 characters\n**Token:** `access_token`",
    "To reset the password:\n\n1. Open the settings",
    "Then set the password:\n\n```sh\nexport DB_PASSWORD=...\n```",
    '"tokens": ["hello", "##ing", "world"], "usage": {"input_tokens": 1204}',
    '"keys": ["<h8>-<h4>-<h4>-<h4>-<h12>"]',
    '"js-tokens": "^4.0.0",\n"@inquirer/password": "^4.0.15",\n"integrity": "sha512-<b86>=="',
    "password = models.CharField(max_length=128)\ntoken = secrets.token_hex(32)",
    "password: z.string().min(8),\nsecret: process.env.SECRET!,",
    "password: Option<String>,\napi_key: Arc<RwLock<Key32>>,",
    "fromToken: '0x<h40>'",
    "user.signingkey=<h16>",
    "signature = '<a43>'; nonce = '<a22>'; msg_01<a22> toolu_01<a22> call_<a24>",
]


def samples(seed, count):
    rng = random.Random(seed)
    scenes = [*SCENES, *(f"try this one: «{shape}»" for shape in TOKENS.split())]
    for number in range(count):
        scene = scenes[number % len(scenes)]
        yield sample("scene" if scene in SCENES else "bare token", scene, rng)


def sample(group, scene, rng):
    makers = {
        "password": lambda: password(rng),
        "symbols": lambda: fill("<s20>", rng),
        "app": lambda: " ".join("".join(rng.choices(string.ascii_lowercase, k=4)) for _ in range(4)),
    }
    parts = [makers[part]() if part in makers else fill(part, rng) for part in re.split("[«»]", scene)]
    return Sample(group, listed("".join(parts), rng), parts[1::2])


def look_alikes(seed, count, scenes=LOOK_ALIKES):
    rng = random.Random(seed)
    return [listed(fill(scenes[number % len(scenes)], rng), rng) for number in range(count)]


def listed(text, rng):
    listing = rng.choice(LISTINGS)
    return "\n".join(listing(number, line) for number, line in enumerate(text.split("\n"), 8))
