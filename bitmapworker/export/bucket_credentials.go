package export

import (
	"cmp"
	"errors"
	"fmt"
	"os"

	"github.com/minio/minio-go/v7/pkg/credentials"
)

// S3Options locate an S3 server and select one provider of credentials. No other provider is tried,
// so a missing key never falls back to the machine's own role.
type S3Options struct {
	Endpoint string `json:"endpoint,omitempty" placeholder:"URL" help:"The S3 server (default: Amazon's)."`
	Region   string `json:"region,omitempty" help:"The bucket's region (default: ask the server)."`

	Credentials     string `json:"credentials,omitempty" placeholder:"PROVIDER" help:"Where credentials come from: keys (environment variables, the default), profile (~/.aws) or iam (the role of the instance, container or pod)."`
	AccessKeyEnv    string `json:"access_key_env,omitempty" placeholder:"VAR" help:"The variable with the access key (default: AWS_ACCESS_KEY_ID)."`
	SecretKeyEnv    string `json:"secret_key_env,omitempty" placeholder:"VAR" help:"The variable with the secret key (default: AWS_SECRET_ACCESS_KEY)."`
	SessionTokenEnv string `json:"session_token_env,omitempty" placeholder:"VAR" help:"The variable with a session token (default: AWS_SESSION_TOKEN, beside the default keys)."`
	Profile         string `json:"profile,omitempty" placeholder:"NAME" help:"The profile for --credentials profile (default: AWS_PROFILE, else default)."`
	IAMEndpoint     string `json:"iam_endpoint,omitempty" name:"iam-endpoint" placeholder:"URL" help:"The service that issues credentials for --credentials iam (default: Amazon's)."`

	RoleARN     string `json:"role_arn,omitempty" name:"role-arn" placeholder:"ARN" help:"A role to assume with those credentials."`
	ExternalID  string `json:"external_id,omitempty" placeholder:"ID" help:"The external id that the role's trust policy requires."`
	STSEndpoint string `json:"sts_endpoint,omitempty" name:"sts-endpoint" placeholder:"URL" help:"The service that grants the role (default: Amazon's STS)."`
}

// newProvider returns the selected provider, which renews temporary credentials before they expire.
func (o S3Options) newProvider() (credentials.Provider, error) {
	switch {
	case o.Profile != "" && o.Credentials != "profile":
		return nil, errors.New(`the option "profile" requires credentials to be "profile"`)
	case o.IAMEndpoint != "" && o.Credentials != "iam":
		return nil, errors.New(`the option "iam_endpoint" requires credentials to be "iam"`)
	case o.AccessKeyEnv+o.SecretKeyEnv+o.SessionTokenEnv != "" && cmp.Or(o.Credentials, "keys") != "keys":
		return nil, errors.New(`the options that name the variables of keys require credentials to be "keys"`)
	case o.ExternalID+o.STSEndpoint != "" && o.RoleARN == "":
		return nil, errors.New(`the options "external_id" and "sts_endpoint" require the option "role_arn"`)
	}
	provider, err := o.newBaseProvider()
	if err != nil || o.RoleARN == "" {
		return provider, err
	}
	endpoint := credentials.DefaultSTSRoleEndpoint
	if o.Region != "" {
		endpoint = "https://sts." + o.Region + ".amazonaws.com"
	}
	role := &assumedRole{base: credentials.New(provider), STSAssumeRole: credentials.STSAssumeRole{
		STSEndpoint: cmp.Or(o.STSEndpoint, endpoint),
		Options: credentials.STSAssumeRoleOptions{
			RoleARN: o.RoleARN, ExternalID: o.ExternalID, RoleSessionName: "muster", Location: cmp.Or(o.Region, "us-east-1"),
		},
	}}
	return requiredKeys{role, "role " + o.RoleARN}, nil
}

func (o S3Options) newBaseProvider() (credentials.Provider, error) {
	switch o.Credentials {
	case "", "keys":
		if o.AccessKeyEnv == "" {
			o.AccessKeyEnv, o.SessionTokenEnv = "AWS_ACCESS_KEY_ID", cmp.Or(o.SessionTokenEnv, "AWS_SESSION_TOKEN")
		}
		accessKey, accessErr := ReadSecret(o.AccessKeyEnv)
		secretKey, secretErr := ReadSecret(cmp.Or(o.SecretKeyEnv, "AWS_SECRET_ACCESS_KEY"))
		return &credentials.Static{Value: credentials.Value{
			AccessKeyID: accessKey, SecretAccessKey: secretKey, SessionToken: os.Getenv(o.SessionTokenEnv), SignerType: credentials.SignatureV4,
		}}, cmp.Or(accessErr, secretErr)
	case "profile":
		return requiredKeys{&credentials.FileAWSCredentials{Profile: o.Profile}, "the AWS profile"}, nil
	case "iam":
		return requiredKeys{&credentials.IAM{Endpoint: o.IAMEndpoint, Region: o.Region}, "the IAM role"}, nil
	}
	return nil, fmt.Errorf("unknown provider of S3 credentials %q: use keys, profile or iam", o.Credentials)
}

// requiredKeys names the provider in its errors, and fails where the client would send unsigned requests.
type requiredKeys struct {
	credentials.Provider
	description string
}

func (p requiredKeys) RetrieveWithCredContext(context *credentials.CredContext) (credentials.Value, error) {
	value, err := p.Provider.RetrieveWithCredContext(context)
	if err == nil && value.AccessKeyID == "" {
		err = errors.New("it has no access key")
	}
	if err != nil {
		return value, fmt.Errorf("get S3 credentials from %s: %w", p.description, err)
	}
	return value, nil
}

// assumedRole signs each AssumeRole request with the current credentials of base, which may be temporary too.
type assumedRole struct {
	credentials.STSAssumeRole
	base *credentials.Credentials
}

func (r *assumedRole) RetrieveWithCredContext(context *credentials.CredContext) (credentials.Value, error) {
	base, err := r.base.GetWithContext(context)
	if err != nil {
		return credentials.Value{}, err
	}
	r.Options.AccessKey, r.Options.SecretKey, r.Options.SessionToken = base.AccessKeyID, base.SecretAccessKey, base.SessionToken
	return r.STSAssumeRole.RetrieveWithCredContext(context)
}
