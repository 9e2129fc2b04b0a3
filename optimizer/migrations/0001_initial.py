import uuid

import django.db.models.deletion
import django.utils.timezone
from django.conf import settings
from django.db import migrations, models

import clinic.models.published


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clinic", "0001_initial"),
        ("devices", "0001_initial"),
        ("surveys", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="BootPair",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("name", models.CharField(max_length=60)),
                ("boots", models.JSONField()),
                ("low_battery_v", models.FloatField()),
                ("calibrations", models.JSONField(blank=True, default=list)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="boot_pairs",
                        to="clinic.study",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Choice",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("number", models.PositiveIntegerField()),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("practice", "Practice"),
                            ("tuning", "Tuning"),
                            ("validation", "Validation"),
                        ],
                        max_length=10,
                    ),
                ),
                ("limits", models.JSONField(blank=True)),
                ("favourite", models.JSONField(blank=True, null=True)),
                ("offered_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("wanted", models.CharField(blank=True, max_length=1)),
                ("given", models.CharField(blank=True, max_length=2)),
                ("withdrawn", models.BooleanField(default=False)),
                (
                    "a",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
                (
                    "b",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
                (
                    "comparison",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="choice",
                        to="surveys.comparison",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Fit",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("outcome", models.CharField(max_length=60)),
                ("method", models.CharField(max_length=30)),
                ("seed", models.PositiveIntegerField()),
                ("software", models.CharField(max_length=40)),
                ("cutoff", models.PositiveBigIntegerField()),
                ("space", models.JSONField()),
                ("prior", models.JSONField(blank=True, null=True)),
                ("cohort", models.PositiveIntegerField(default=0)),
                ("answers", models.PositiveIntegerField()),
                ("best", models.JSONField(blank=True, null=True)),
                ("outlook", models.JSONField(blank=True, null=True)),
                ("made_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "configuration",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="devices.configuration",
                    ),
                ),
                (
                    "map",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.storedfile",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="fits",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Plan",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("batch", models.JSONField()),
                (
                    "fit",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="optimizer.fit",
                    ),
                ),
                (
                    "program_set",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="plan",
                        to="devices.programset",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="PreferredSetting",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("wearer", models.CharField(max_length=60)),
                ("values", models.JSONField()),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="preferred_settings",
                        to="clinic.study",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Ranker",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("table", "Earlier wearers' preferred settings"),
                            ("comparisons", "This study's comparisons"),
                            ("starter", "A synthetic starter cohort"),
                        ],
                        max_length=12,
                    ),
                ),
                ("names", models.JSONField()),
                ("data_hash", models.CharField(max_length=64)),
                ("accuracy", models.FloatField(blank=True, null=True)),
                ("pairs", models.PositiveIntegerField()),
                ("synthetic", models.BooleanField()),
                ("seed", models.PositiveIntegerField()),
                ("cutoff", models.PositiveBigIntegerField()),
                ("software", models.CharField(max_length=40)),
                ("trained_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="rankers",
                        to="clinic.study",
                    ),
                ),
                (
                    "weights",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.storedfile",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="LiveSession",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("number", models.PositiveSmallIntegerField()),
                ("simulated", models.BooleanField(default=False)),
                ("method", models.CharField(max_length=30)),
                ("software", models.CharField(max_length=40)),
                ("cutoff", models.PositiveBigIntegerField()),
                ("prepared", models.BooleanField(default=False)),
                ("prior", models.JSONField(blank=True, null=True)),
                ("cohort", models.PositiveIntegerField(default=0)),
                ("pairing", models.PositiveIntegerField(default=1)),
                ("opened_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                (
                    "boots",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="optimizer.bootpair",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="live_sessions",
                        to="clinic.participant",
                    ),
                ),
                (
                    "protocol",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.protocol",
                    ),
                ),
                (
                    "ranker",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="optimizer.ranker",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Torques",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("sides", models.JSONField()),
                (
                    "choice",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="torques",
                        to="optimizer.choice",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Trial",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                (
                    "kind",
                    models.CharField(
                        choices=[
                            ("unpowered", "Practice, unpowered"),
                            ("practice", "Practice"),
                            ("tuning", "Trial"),
                        ],
                        max_length=10,
                    ),
                ),
                ("number", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("seed", models.PositiveIntegerField()),
                ("outlook", models.JSONField(blank=True, null=True)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("finished", models.BooleanField(default=False)),
                ("exclusion", models.TextField(blank=True)),
                (
                    "kept",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
                (
                    "optimised",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="trials",
                        to="optimizer.livesession",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="Stint",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("started_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("due_at", models.DateTimeField()),
                ("due_cause", models.CharField(max_length=200)),
                ("ended_at", models.DateTimeField(blank=True, null=True)),
                ("cause", models.TextField(blank=True)),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="stints",
                        to="optimizer.livesession",
                    ),
                ),
                (
                    "trial",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="stints",
                        to="optimizer.trial",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.AddField(
            model_name="choice",
            name="trial",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="choices",
                to="optimizer.trial",
            ),
        ),
        migrations.CreateModel(
            name="ValidationSession",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("proposed", "Proposed"),
                            ("approved", "Approved"),
                            ("running", "Running"),
                            ("closed", "Closed"),
                            ("discarded", "Discarded"),
                        ],
                        default="proposed",
                        max_length=10,
                    ),
                ),
                ("day", models.DateField()),
                ("order", models.JSONField()),
                ("approved_at", models.DateTimeField(blank=True, null=True)),
                ("restored_at", models.DateTimeField(blank=True, null=True)),
                (
                    "home_set",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.programset",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="validations",
                        to="clinic.participant",
                    ),
                ),
                (
                    "pause",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.pause",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="ValidationProgram",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("number", models.PositiveSmallIntegerField()),
                ("start_amplitude", models.FloatField(blank=True, null=True)),
                ("max_amplitude", models.FloatField(blank=True, null=True)),
                ("left_out", models.BooleanField(default=False)),
                (
                    "setting",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="programs",
                        to="optimizer.validationsession",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="Prediction",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("method", models.CharField(max_length=30)),
                ("seed", models.PositiveIntegerField()),
                ("software", models.CharField(max_length=40)),
                ("cutoff", models.PositiveBigIntegerField()),
                ("prior", models.JSONField(blank=True, null=True)),
                ("answers", models.PositiveIntegerField()),
                ("numbers", models.JSONField()),
                ("scores", models.JSONField()),
                ("chances", models.JSONField()),
                ("frozen_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "session",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="prediction",
                        to="optimizer.validationsession",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ValidationTurn",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("position", models.PositiveSmallIntegerField()),
                (
                    "comparison",
                    models.OneToOneField(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="surveys.comparison",
                    ),
                ),
                (
                    "exposure",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="surveys.exposure",
                    ),
                ),
                (
                    "session",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="turns",
                        to="optimizer.validationsession",
                    ),
                ),
            ],
            options={
                "ordering": ["position"],
            },
        ),
        migrations.CreateModel(
            name="WearerApproval",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("public_id", models.UUIDField(default=uuid.uuid4, editable=False, unique=True)),
                ("version", models.PositiveIntegerField(default=0, editable=False)),
                (
                    "draft_id",
                    models.BigIntegerField(
                        blank=True,
                        default=clinic.models.published.current_draft,
                        editable=False,
                        null=True,
                    ),
                ),
                ("limits", models.JSONField(blank=True)),
                ("at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "by",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="wearer_approvals",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddConstraint(
            model_name="livesession",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)),
                fields=("participant",),
                name="one_open_live_session",
            ),
        ),
        migrations.AddConstraint(
            model_name="stint",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ended_at", None)), fields=("session",), name="one_open_stint"
            ),
        ),
        migrations.AddConstraint(
            model_name="choice",
            constraint=models.UniqueConstraint(
                condition=models.Q(("withdrawn", False)),
                fields=("trial", "number"),
                name="choice_number",
            ),
        ),
        migrations.AddConstraint(
            model_name="validationsession",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ["proposed", "approved", "running"])),
                fields=("home_set",),
                name="one_open_validation",
            ),
        ),
        migrations.AddConstraint(
            model_name="validationprogram",
            constraint=models.UniqueConstraint(
                fields=("session", "number"), name="validation_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="validationturn",
            constraint=models.UniqueConstraint(
                fields=("session", "position"), name="validation_turn"
            ),
        ),
    ]
