import uuid

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models

import clinic.models.published


class Migration(migrations.Migration):
    initial = True

    dependencies = [
        ("clinic", "0001_initial"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="Configuration",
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
                ("contacts", models.CharField(max_length=64)),
                ("mapping", models.TextField(blank=True, verbose_name="mapping results")),
                ("candidate", models.BooleanField(default=True)),
                ("chosen", models.BooleanField(default=False)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="configurations",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "ordering": ["pk"],
            },
        ),
        migrations.CreateModel(
            name="LeadRevision",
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
                ("day", models.DateField(verbose_name="date")),
                ("notes", models.TextField()),
                ("sets_aside", models.BooleanField(default=True)),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="lead_revisions",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ParticipantLimit",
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
                ("limit", models.JSONField()),
                ("reason", models.TextField()),
                ("active", models.BooleanField(default=True)),
                (
                    "event",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        to="clinic.adverseevent",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="limits",
                        to="clinic.participant",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="Program",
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
                ("purpose", models.CharField(blank=True, max_length=60)),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("usable", "Usable"),
                            ("pulled", "Pulled"),
                            ("left_out", "Left Out"),
                        ],
                        default="usable",
                        max_length=10,
                    ),
                ),
                ("new", models.BooleanField(default=False)),
                ("pinned", models.BooleanField(default=False)),
                ("why", models.CharField(blank=True, max_length=300)),
                ("start_amplitude", models.FloatField(blank=True, null=True)),
                ("max_amplitude", models.FloatField(blank=True, null=True)),
                ("tolerated", models.BooleanField(blank=True, null=True)),
                (
                    "pulled_for",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="pulled",
                        to="clinic.adverseevent",
                    ),
                ),
            ],
            options={
                "ordering": ["number"],
            },
        ),
        migrations.CreateModel(
            name="DueAtEvent",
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
                    "event",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="due",
                        to="clinic.adverseevent",
                    ),
                ),
                (
                    "program",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.program",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.CreateModel(
            name="ProgramSet",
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
                ("phase", models.PositiveSmallIntegerField()),
                (
                    "state",
                    models.CharField(
                        choices=[
                            ("proposed", "Proposed"),
                            ("approved", "Approved"),
                            ("programmed", "Programmed"),
                            ("discarded", "Discarded"),
                        ],
                        default="proposed",
                        max_length=10,
                    ),
                ),
                ("take_home", models.BooleanField(default=False)),
                ("crossed", models.BooleanField(default=False)),
                ("order", models.JSONField(blank=True, default=list)),
                ("starts_on", models.DateField(blank=True, null=True)),
                ("ends_on", models.DateField(blank=True, null=True)),
                (
                    "approved_by",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to=settings.AUTH_USER_MODEL,
                    ),
                ),
                (
                    "fallback",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="devices.program",
                    ),
                ),
                (
                    "participant",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="program_sets",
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
                        related_name="program_sets",
                        to="clinic.visit",
                    ),
                ),
            ],
        ),
        migrations.AddField(
            model_name="program",
            name="program_set",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="programs",
                to="devices.programset",
            ),
        ),
        migrations.CreateModel(
            name="Setting",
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
                ("values", models.JSONField()),
                ("key", models.TextField(unique=True)),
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
                    "study",
                    models.ForeignKey(
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="+",
                        to="clinic.study",
                    ),
                ),
            ],
            options={
                "abstract": False,
            },
        ),
        migrations.AddField(
            model_name="program",
            name="setting",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT,
                related_name="programs",
                to="devices.setting",
            ),
        ),
        migrations.AddConstraint(
            model_name="configuration",
            constraint=models.UniqueConstraint(
                fields=("participant", "name"), name="configuration_name"
            ),
        ),
        migrations.AddConstraint(
            model_name="configuration",
            constraint=models.UniqueConstraint(
                condition=models.Q(("chosen", True)),
                fields=("participant",),
                name="one_chosen_configuration",
            ),
        ),
        migrations.AddConstraint(
            model_name="programset",
            constraint=models.UniqueConstraint(
                condition=models.Q(("state__in", ["proposed", "approved"])),
                fields=("participant",),
                name="one_open_set",
            ),
        ),
        migrations.AddConstraint(
            model_name="programset",
            constraint=models.UniqueConstraint(
                condition=models.Q(("ends_on", None), ("state", "programmed")),
                fields=("participant",),
                name="one_set_on_the_device",
            ),
        ),
        migrations.AddConstraint(
            model_name="programset",
            constraint=models.CheckConstraint(
                condition=models.Q(
                    models.Q(("state", "programmed"), _negated=True),
                    models.Q(("approved_by__isnull", False), ("starts_on__isnull", False)),
                    _connector="OR",
                ),
                name="programmed_sets_were_approved",
            ),
        ),
        migrations.AddConstraint(
            model_name="program",
            constraint=models.UniqueConstraint(
                fields=("program_set", "number"), name="program_number"
            ),
        ),
        migrations.AddConstraint(
            model_name="program",
            constraint=models.CheckConstraint(
                condition=models.Q(("start_amplitude__lte", models.F("max_amplitude"))),
                name="amplitude_order",
            ),
        ),
    ]
