import datetime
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
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Exposure",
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
                ("day", models.DateField(blank=True, null=True)),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("survey", "Daily survey"),
                            ("phone", "Entered by staff"),
                            ("clinic", "In the clinic"),
                            ("tablet", "Tablet"),
                            ("import", "Import"),
                            ("api", "API"),
                        ],
                        max_length=10,
                    ),
                ),
                ("amplitude", models.FloatField(blank=True, null=True)),
                ("hours", models.FloatField(blank=True, null=True)),
                ("note", models.TextField(blank=True)),
                ("made_up", models.BooleanField(default=False)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="exposures",
                        to="clinic.participant",
                    ),
                ),
                (
                    "program",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="exposures",
                        to="devices.program",
                    ),
                ),
                (
                    "program_set",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="exposures",
                        to="devices.programset",
                    ),
                ),
                (
                    "setting",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Comparison",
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
                ("outcome", models.CharField(default="Overall", max_length=60)),
                (
                    "answer",
                    models.CharField(
                        choices=[("a", "A"), ("b", "B"), ("tie", "Tie"), ("unsure", "Unsure")],
                        max_length=6,
                    ),
                ),
                (
                    "purpose",
                    models.CharField(
                        choices=[
                            ("practice", "Practice"),
                            ("tuning", "Tuning"),
                            ("validation", "Validation"),
                        ],
                        default="tuning",
                        max_length=10,
                    ),
                ),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("survey", "Daily survey"),
                            ("phone", "Entered by staff"),
                            ("clinic", "In the clinic"),
                            ("tablet", "Tablet"),
                            ("import", "Import"),
                            ("api", "API"),
                        ],
                        max_length=10,
                    ),
                ),
                ("submission_key", models.CharField(max_length=200, unique=True)),
                ("phase", models.PositiveSmallIntegerField(blank=True, null=True)),
                ("answered_at", models.DateTimeField(default=django.utils.timezone.now)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="comparisons",
                        to="clinic.participant",
                    ),
                ),
                (
                    "a",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="comparisons",
                        to="surveys.exposure",
                    ),
                ),
                (
                    "b",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="surveys.exposure",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="HeldSubmission",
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
                ("submitted", models.JSONField()),
                ("cause", models.CharField(max_length=200)),
                ("key", models.CharField(max_length=200, unique=True)),
                ("received_at", models.DateTimeField(default=django.utils.timezone.now)),
                ("resolution", models.TextField(blank=True)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="held_submissions",
                        to="clinic.participant",
                    ),
                ),
                (
                    "reviewed_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Link",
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
                ("expires_at", models.DateTimeField()),
                ("revoked", models.BooleanField(default=False)),
                ("requested_at", models.DateTimeField(blank=True, null=True)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="links",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ProblemReport",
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
                ("text", models.TextField(blank=True)),
                (
                    "alert",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.alert",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="problem_reports",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ReminderChoice",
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
                ("daily", models.BooleanField(default=True)),
                ("visits", models.BooleanField(default=True)),
                ("at", models.TimeField(default=datetime.time(19, 0))),
                ("language", models.CharField(blank=True, max_length=20)),
                (
                    "participant",
                    models.OneToOneField(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="reminder_choice",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="TaskResult",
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
                ("day", models.DateField()),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("survey", "Daily survey"),
                            ("phone", "Entered by staff"),
                            ("clinic", "In the clinic"),
                            ("tablet", "Tablet"),
                            ("import", "Import"),
                            ("api", "API"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("waiting", "Being scored"),
                            ("scored", "Scored"),
                            ("unusable", "No score"),
                            ("set_aside", "Set aside"),
                        ],
                        max_length=10,
                    ),
                ),
                ("score", models.FloatField(blank=True, null=True)),
                ("problem", models.TextField(blank=True)),
                ("digest", models.CharField(blank=True, max_length=64)),
                ("software", models.CharField(blank=True, max_length=40)),
                ("repeats", models.JSONField(blank=True, default=list)),
                ("peak", models.FloatField(blank=True, null=True)),
                ("baseline", models.FloatField(blank=True, null=True)),
                ("trace", models.TextField(blank=True)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="task_results",
                        to="clinic.participant",
                    ),
                ),
                (
                    "protocol",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.protocol",
                    ),
                ),
                (
                    "recording",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="clinic.storedfile",
                    ),
                ),
                (
                    "setting",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.setting",
                    ),
                ),
            ],
        ),
        migrations.CreateModel(
            name="Wording",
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
                ("questionnaire", models.CharField(max_length=60)),
                ("language", models.CharField(default="en", max_length=20)),
                ("instructions", models.TextField(blank=True)),
                ("items", models.JSONField()),
                (
                    "site",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="clinic.site",
                    ),
                ),
                (
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="wordings",
                        to="clinic.study",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Response",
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
                ("questionnaire", models.CharField(max_length=60)),
                ("values", models.JSONField(blank=True, default=dict)),
                ("finished", models.BooleanField(default=False)),
                ("day", models.DateField()),
                (
                    "source",
                    models.CharField(
                        choices=[
                            ("survey", "Daily survey"),
                            ("phone", "Entered by staff"),
                            ("clinic", "In the clinic"),
                            ("tablet", "Tablet"),
                            ("import", "Import"),
                            ("api", "API"),
                        ],
                        max_length=10,
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="responses",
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
                    "visit",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="responses",
                        to="clinic.visit",
                    ),
                ),
                (
                    "wording",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="surveys.wording",
                    ),
                ),
            ],
        ),
        migrations.AddIndex(
            model_name="exposure",
            index=models.Index(
                fields=["participant", "day"], name="surveys_exp_partici_af5849_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="exposure",
            constraint=models.UniqueConstraint(
                fields=("program_set", "day"), name="one_exposure_a_day"
            ),
        ),
        migrations.AddConstraint(
            model_name="exposure",
            constraint=models.CheckConstraint(
                condition=models.Q(("program", None), ("setting__isnull", False), _connector="OR"),
                name="program_has_setting",
            ),
        ),
        migrations.AddConstraint(
            model_name="comparison",
            constraint=models.CheckConstraint(
                condition=models.Q(("a", models.F("b")), _negated=True), name="two_exposures"
            ),
        ),
        migrations.AddIndex(
            model_name="taskresult",
            index=models.Index(
                fields=["participant", "day"], name="surveys_tas_partici_541b34_idx"
            ),
        ),
        migrations.AddConstraint(
            model_name="taskresult",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "scored"), _negated=True),
                    ("score__isnull", False),
                    _connector="OR",
                ),
                name="scored_has_score",
            ),
        ),
        migrations.AddConstraint(
            model_name="response",
            constraint=models.UniqueConstraint(
                fields=("visit", "questionnaire"), name="one_response_a_visit"
            ),
        ),
    ]
